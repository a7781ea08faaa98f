#include "core/system_limits.hpp"
