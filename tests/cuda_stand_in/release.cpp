#include "release.hpp"

int stand_in::release() { return MAJOR == 12 ? 12090 : 13000; }
