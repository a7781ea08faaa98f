# Writes the bytes of the file INPUT to OUTPUT as a std::string_view literal.
file(READ "${INPUT}" digits HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${digits}")
file(WRITE "${OUTPUT}" "\"${escaped}\"sv\n")
