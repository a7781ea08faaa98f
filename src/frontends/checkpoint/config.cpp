#include "frontends/checkpoint/config.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "base/check.hpp"
#include "io/file.hpp"

namespace anybf16::checkpoint {
namespace {

using Json = nlohmann::json;

bool holds(const Json& x, const bool* /*type*/) { return x.is_boolean(); }
bool holds(const Json& x, const double* /*type*/) { return x.is_number(); }
bool holds(const Json& x, const std::string* /*type*/) { return x.is_string(); }

bool holds(const Json& x, const std::int64_t* /*type*/) {
  return x.is_number_integer() && (!x.is_number_unsigned() || x.get<std::uint64_t>() <= INT64_MAX);
}

template <class T>
bool holds(const Json& x, const std::vector<T>* /*type*/) {
  return x.is_array() && std::ranges::all_of(x, [](const Json& item) {
           return holds(item, static_cast<T*>(nullptr));
         });
}

}  // namespace

Config Config::parse(std::string_view text) {
  Config config;
  config.layers_ = {std::make_shared<const Json>(Json::parse(text, nullptr, false))};
  require(config.layers_[0]->is_object(), "this is not a JSON object");
  return config;
}

Config Config::read(const std::filesystem::path& file) {
  return with_context([&] { return file.filename().string(); },
                      [&] { return parse(io::Contents::map(file).bytes()); });
}

Config Config::over(const Config& defaults) const {
  Config both = *this;
  both.layers_.append_range(defaults.layers_);
  return both;
}

Config Config::section(std::string_view name) const {
  Config inner;
  for (const auto& layer : layers_) {
    const auto found = layer->find(name);
    if (found == layer->end() || found->is_null()) continue;
    check(found->is_object(), name, "must be an object");
    inner.layers_.emplace_back(layer, &*found);
  }
  return inner;
}

std::vector<std::string> Config::names() const {
  std::set<std::string> all;
  for (const auto& layer : layers_) {
    for (const auto& item : layer->items()) all.insert(item.key());
  }
  return {all.begin(), all.end()};
}

const Json* Config::value_of(std::string_view name) const {
  for (const auto& layer : layers_) {
    if (const auto found = layer->find(name); found != layer->end())
      return found->is_null() ? nullptr : &*found;
  }
  return nullptr;
}

bool Config::is(std::string_view name, std::string_view text) const {
  const Json* value = value_of(name);
  return value != nullptr && value->is_string() && value->get_ref<const std::string&>() == text;
}

template <class T>
std::optional<T> Config::find(std::string_view name) const {
  const Json* value = value_of(name);
  if (value == nullptr) return std::nullopt;
  check(holds(*value, static_cast<T*>(nullptr)), name, "has the wrong type");
  return value->get<T>();
}

template std::optional<bool> Config::find(std::string_view) const;
template std::optional<std::int64_t> Config::find(std::string_view) const;
template std::optional<double> Config::find(std::string_view) const;
template std::optional<std::string> Config::find(std::string_view) const;
template std::optional<std::vector<std::int64_t>> Config::find(std::string_view) const;
template std::optional<std::vector<double>> Config::find(std::string_view) const;
template std::optional<std::vector<std::string>> Config::find(std::string_view) const;

std::int64_t Config::count(std::string_view name, std::optional<std::int64_t> otherwise,
                           std::int64_t least) const {
  const std::int64_t value = otherwise && !has(name) ? *otherwise : get<std::int64_t>(name);
  check(value >= least && value <= max_count, name, fmt::format("must be from {} to 2^30", least));
  return value;
}

double Config::positive(std::string_view name, std::optional<double> otherwise) const {
  if (otherwise && !has(name)) return *otherwise;
  const auto value = get<double>(name);
  check(value > 0, name, "must be above 0");
  return value;
}

void Config::check(bool holds, std::string_view name, std::string_view rule) const {
  if (holds) return;
  const Json* value = value_of(name);
  if (value == nullptr || value->is_structured()) fail("the setting {} {}", quote(name), rule);
  fail("the setting {} is {:.80}, but {}", quote(name), value->dump(-1, ' ', true), rule);
}

void Config::refuse(std::string_view name) const {
  const Json* value = value_of(name);
  check(value == nullptr || *value == false, name, "is not supported");
}

void Config::throw_missing(std::string_view name) {
  fail("the setting {} is missing", quote(name));
}

}  // namespace anybf16::checkpoint
