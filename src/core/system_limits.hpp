// What the system and the container allow this process: processors and memory.
#pragma once
