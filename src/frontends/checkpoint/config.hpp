// Reading settings from JSON.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace anybf16::checkpoint {

/// A JSON object, over others that give what it leaves out. A setting that is null counts as given,
/// and has no value. Errors name the setting.
class Config {
 public:
  /// Has no settings.
  Config() = default;
  static Config parse(std::string_view text);
  static Config read(const std::filesystem::path& file);

  /// These settings, and those of `defaults` where they have none.
  Config over(const Config& defaults) const;

  /// The object called `name` in each of the layers that has one.
  Config section(std::string_view name) const;

  /// In alphabetical order.
  std::vector<std::string> names() const;
  bool has(std::string_view name) const { return value_of(name) != nullptr; }

  /// Whether the setting is this string.
  bool is(std::string_view name, std::string_view text) const;

  /// For bool, std::int64_t, double, std::string, and vectors of the last three.
  template <class T>
  std::optional<T> find(std::string_view name) const;

  template <class T>
  T get(std::string_view name) const {
    std::optional<T> value = find<T>(name);
    if (!value) throw_missing(name);
    return *std::move(value);
  }

  /// False if it has no value.
  bool flag(std::string_view name) const { return find<bool>(name).value_or(false); }

  /// A number from `least` to `max_count`. Without `otherwise`, it must have a value.
  std::int64_t count(std::string_view name, std::optional<std::int64_t> otherwise = {},
                     std::int64_t least = 1) const;

  /// A number above zero.
  double positive(std::string_view name, std::optional<double> otherwise = {}) const;

  /// Throws, with the setting's name and value, unless `holds`.
  void check(bool holds, std::string_view name, std::string_view rule) const;

  /// Throws unless the setting is absent, null or false.
  void refuse(std::string_view name) const;

  /// Sums of a few products of two counts do not overflow.
  static constexpr std::int64_t max_count = 1 << 30;

 private:
  const nlohmann::json* value_of(std::string_view name) const;
  [[noreturn]] static void throw_missing(std::string_view name);

  std::vector<std::shared_ptr<const nlohmann::json>> layers_;
};

}  // namespace anybf16::checkpoint
