// Where single extreme elements can get to. Calibration need not have seen them.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "convert/protos.hpp"

namespace anybf16::conversion {

/// Which values can hand an element on to which others.
class Flow {
 public:
  /// An element of any of `from` can reach any of `to`.
  void connect(const std::vector<std::string>& from, const std::vector<std::string>& to);

  /// `seeds`, and all that their elements can reach.
  Names after(const Names& seeds) const { return reach(seeds, &Junction::to, readers_); }

  /// `seeds`, and all that their elements can come from.
  Names before(const Names& seeds) const { return reach(seeds, &Junction::from, writers_); }

 private:
  struct Junction {
    std::vector<std::string> from;
    std::vector<std::string> to;
  };
  using Index = std::unordered_multimap<std::string, std::size_t>;

  Names reach(Names found, std::vector<std::string> Junction::* side, const Index& index) const;

  std::vector<Junction> junctions_;
  Index readers_;
  Index writers_;
};

}  // namespace anybf16::conversion
