// Under ThreadSanitizer, protobuf's headers give each message a member that the messages of the
// installed libonnx lack.
#include <absl/base/config.h>
#undef ABSL_HAVE_THREAD_SANITIZER
