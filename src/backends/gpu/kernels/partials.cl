// The promised order of a reduction: the partial results, and then the fixed tree. They are held by
// a team of TEAM items: one for each on a GPU, and on a CPU one item with all of them in vectors.

// How many reductions a group does at once.
#define TEAMS (GROUP / TEAM)

// Leaves the result in cells[0].
#define FOLD_TREE(op, cells, step)                                     \
  for (int span = PARTIALS / 2; span > 0; span /= 2) {                 \
    for (int j = 0; j < span; ++j)                                     \
      cells[j * step] = op(cells[j * step], cells[(j + span) * step]); \
  }

// REDUCE_RUN sets `result`, in every item of a team, to terms [begin, end) combined by `op`. `term`
// is an expression in `i`. FOR_OWN loops over this item's share of a row.
#if TEAM == 1

#define REDUCE_RUN(result, op, identity, begin, end, term)      \
  {                                                             \
    ACC partials[PARTIALS];                                     \
    for (int j = 0; j < PARTIALS; ++j) partials[j] = identity;  \
    for (long base = (begin); base < (end); base += PARTIALS) { \
      const int some = (int)min((end) - base, (long)PARTIALS);  \
      VECTOR_LOOP(j, some) {                                    \
        const long i = base + j;                                \
        partials[j] = op(partials[j], term);                    \
      }                                                         \
    }                                                           \
    FOLD_TREE(op, partials, 1)                                  \
    result = partials[0];                                       \
  }
#define FOR_OWN(i, length) VECTORIZE for (long i = 0; i < (length); ++i)

#else

// The team's cells in local memory are cells[0], cells[TEAMS], and so on.
#define REDUCE_RUN(result, op, identity, begin, end, term)                               \
  {                                                                                      \
    ACC partial = identity;                                                              \
    for (long i = (begin) + lane; i < (end); i += PARTIALS) partial = op(partial, term); \
    synchronize();                                                                       \
    cells[lane * TEAMS] = partial;                                                       \
    synchronize();                                                                       \
    if (lane == 0) {                                                                     \
      FOLD_TREE(op, cells, TEAMS)                                                        \
    }                                                                                    \
    synchronize();                                                                       \
    result = cells[0];                                                                   \
  }
#define FOR_OWN(i, length) for (long i = lane; i < (length); i += TEAM)

#endif

// REDUCE_RUN for a whole row of `length` terms.
#define REDUCE_ROW(result, op, identity, term)                                              \
  result = identity;                                                                        \
  for (long first = 0; first < length; first += REDUCTION_BLOCK) {                          \
    ACC run_result;                                                                         \
    REDUCE_RUN(run_result, op, identity, first, min(length, first + REDUCTION_BLOCK), term) \
    result = op(result, run_result);                                                        \
  }
