#include "io/proto_file.hpp"
