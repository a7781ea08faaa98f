// The promised order of a reduction: an item for each partial result, and then the fixed tree.

// How many reductions a group does at once.
#define TEAMS (GROUP / PARTIALS)

// Sets `result`, in every item of a team, to terms [begin, end) combined by `op`. `term` is an
// expression in `i`. The team's cells in local memory are cells[0], cells[TEAMS], and so on.
#define REDUCE_RUN(result, op, identity, begin, end, term)                               \
  {                                                                                      \
    ACC partial = identity;                                                              \
    for (long i = (begin) + lane; i < (end); i += PARTIALS) partial = op(partial, term); \
    synchronize();                                                                       \
    cells[lane * TEAMS] = partial;                                                       \
    synchronize();                                                                       \
    for (int span = lane == 0 ? PARTIALS / 2 : 0; span > 0; span /= 2) {                 \
      for (int j = 0; j < span; ++j) {                                                   \
        cells[j * TEAMS] = op(cells[j * TEAMS], cells[(j + span) * TEAMS]);              \
      }                                                                                  \
    }                                                                                    \
    synchronize();                                                                       \
    result = cells[0];                                                                   \
  }

// The same for a whole row of `length` terms.
#define REDUCE_ROW(result, op, identity, term)                                              \
  result = identity;                                                                        \
  for (long first = 0; first < length; first += REDUCTION_BLOCK) {                          \
    ACC run_result;                                                                         \
    REDUCE_RUN(run_result, op, identity, first, min(length, first + REDUCTION_BLOCK), term) \
    result = op(result, run_result);                                                        \
  }
