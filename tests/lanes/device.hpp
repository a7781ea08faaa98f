// The tests' end of a test device: see devices/serve.hpp.
#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <stdexcept>
#include <string>
#include <utility>

#include "devices/serve.hpp"

namespace lanes_test {

class Device {
 public:
  /// Starts a shell command, and does not wait for it to be ready.
  explicit Device(std::string command) : command_(std::move(command)) {
    std::array<int, 2> to_device{};
    std::array<int, 2> from_device{};
    require(pipe2(to_device.data(), O_CLOEXEC) == 0 && pipe2(from_device.data(), O_CLOEXEC) == 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, to_device[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, from_device[1], STDOUT_FILENO);
    std::string shell = "/bin/sh";
    std::string option = "-c";
    const std::array<char*, 4> arguments = {shell.data(), option.data(), command_.data(), nullptr};
    require(posix_spawn(&process_, shell.data(), &actions, nullptr, arguments.data(), environ) ==
            0);
    posix_spawn_file_actions_destroy(&actions);
    close(to_device[0]);
    close(from_device[1]);
    requests_ = fdopen(to_device[1], "w");
    answers_ = fdopen(from_device[0], "r");
  }

  ~Device() {
    std::fclose(requests_);
    std::fclose(answers_);
    waitpid(process_, nullptr, 0);
  }

  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  const std::string& command() const { return command_; }

  /// Waits until the device is ready. Call it before the first `run`.
  Greeting greeting() {
    if (!greeted_) require(read_all(answers_, &greeting_));
    greeted_ = true;
    return greeting_;
  }

  std::vector<std::uint64_t> run(Operation operation, std::span<const Operands> operands) {
    const Request request{operation, operands.size()};
    std::vector<std::uint64_t> results(operands.size());
    require(write_all(requests_, &request) &&
            write_all(requests_, operands.data(), operands.size()) &&
            read_all(answers_, results.data(), results.size()));
    return results;
  }

 private:
  void require(bool answered) const {
    if (!answered) throw std::runtime_error("no answer from the test device `" + command_ + "`");
  }

  std::string command_;
  pid_t process_ = 0;
  std::FILE* requests_ = nullptr;
  std::FILE* answers_ = nullptr;
  bool greeted_ = false;
  Greeting greeting_ = Greeting::unavailable;
};

}  // namespace lanes_test
