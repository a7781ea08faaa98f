#include "convert/flow.hpp"

namespace anybf16::conversion {

void Flow::connect(const std::vector<std::string>& from, const std::vector<std::string>& to) {
  for (const std::string& name : from) readers_.emplace(name, junctions_.size());
  for (const std::string& name : to) writers_.emplace(name, junctions_.size());
  junctions_.push_back({from, to});
}

Names Flow::reach(Names found, std::vector<std::string> Junction::* side,
                  const Index& index) const {
  std::vector<std::string> pending(found.begin(), found.end());
  std::vector<bool> crossed(junctions_.size());
  while (!pending.empty()) {
    const auto [first, end] = index.equal_range(pending.back());
    pending.pop_back();
    for (const auto& [name, junction] : std::ranges::subrange(first, end)) {
      if (crossed[junction]) continue;
      crossed[junction] = true;
      for (const std::string& next : junctions_[junction].*side) {
        if (!next.empty() && found.insert(next).second) pending.push_back(next);
      }
    }
  }
  return found;
}

}  // namespace anybf16::conversion
