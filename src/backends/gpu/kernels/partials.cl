// The promised order of a reduction: the partial results, and then the fixed tree. A team of TEAM
// items shares a row. It has one item for each partial result, or with WHOLE_GROUPS is the group.

#define TEAM (WHOLE_GROUPS ? GROUP : PARTIALS)
// How many reductions a group does at once.
#define TEAMS (GROUP / TEAM)

// How many terms an item loads at once.
#define TERMS_EACH 8

// A sum that keeps any NaN as it comes, and so takes one instruction.
#define PLUS(a, b) ((a) + (b))

// FIND_PARTIAL combines, into the `partial` of each of a team's first PARTIALS items, its share of
// terms [begin, end). `term` is an expression in `i`.
#if WHOLE_GROUPS

// All items work out terms, and the first few then combine those in order.
#define DECLARE_CELLS            \
  LOCAL ACC all_cells[PARTIALS]; \
  LOCAL ACC staged[TERMS_EACH * GROUP]
#define FIND_PARTIAL(op, begin, end, term)                                          \
  for (long base = (begin); base < (end); base += TERMS_EACH * GROUP) {             \
    const int count = (int)min((end) - base, (long)(TERMS_EACH * GROUP));           \
    ACC terms[TERMS_EACH];                                                          \
    EACH(j, TERMS_EACH) {                                                           \
      const long i = base + min(j * GROUP + lane, count - 1);                       \
      if (j * GROUP < count) terms[j] = term;                                       \
    }                                                                               \
    synchronize();                                                                  \
    EACH(j, TERMS_EACH) if (j * GROUP < count) staged[j * GROUP + lane] = terms[j]; \
    synchronize();                                                                  \
    if (lane < PARTIALS) {                                                          \
      _Pragma("unroll 16") for (int j = lane; j < count; j += PARTIALS) partial =   \
          op(partial, staged[j]);                                                   \
    }                                                                               \
  }

#else

#define DECLARE_CELLS LOCAL ACC all_cells[GROUP]
#define FIND_PARTIAL(op, begin, end, term)                                              \
  _Pragma("unroll 4") for (long i = (begin) + lane; i < (end); i += PARTIALS) partial = \
      op(partial, term);

#endif

// Sets `result`, in every item of a team, to terms [begin, end) combined by `op`. The team's cells
// in local memory are cells[0], cells[TEAMS], and so on. Unless the last load is volatile, PoCL
// 7.1 repeats it where the result is used, by when the cell may hold the next result.
#define REDUCE_RUN(result, op, identity, begin, end, term)                                     \
  {                                                                                            \
    ACC partial = identity;                                                                    \
    FIND_PARTIAL(op, begin, end, term)                                                         \
    synchronize();                                                                             \
    if (lane < PARTIALS) cells[lane * TEAMS] = partial;                                        \
    synchronize();                                                                             \
    if (lane == 0) {                                                                           \
      ACC tree[PARTIALS / 2];                                                                  \
      EACH(j, PARTIALS / 2) tree[j] = op(cells[j * TEAMS], cells[(j + PARTIALS / 2) * TEAMS]); \
      EACH(j, PARTIALS / 4) tree[j] = op(tree[j], tree[j + PARTIALS / 4]);                     \
      EACH(j, PARTIALS / 8) tree[j] = op(tree[j], tree[j + PARTIALS / 8]);                     \
      cells[0] = op(op(tree[0], tree[2]), op(tree[1], tree[3]));                               \
    }                                                                                          \
    synchronize();                                                                             \
    result = *(volatile IN_LOCAL ACC*)cells;                                                   \
  }

// REDUCE_RUN for a whole row of `length` terms.
#define REDUCE_ROW(result, op, identity, term)                                              \
  result = identity;                                                                        \
  for (long first = 0; first < length; first += REDUCTION_BLOCK) {                          \
    ACC run_result;                                                                         \
    REDUCE_RUN(run_result, op, identity, first, min(length, first + REDUCTION_BLOCK), term) \
    result = op(result, run_result);                                                        \
  }

// A loop over this item's share of a row.
#define FOR_OWN(i, length) _Pragma("unroll 4") for (long i = lane; i < (length); i += TEAM)

// The greatest of a row's terms, in any order, or NaN if one of them is.
#define LARGER(a, b) ((b) > (a) || (b) != (b) ? (b) : (a))
#define FIND_TOP(result, term)                                   \
  {                                                              \
    ACC own = -infinity();                                       \
    FOR_OWN(i, length) {                                         \
      const ACC next = term;                                     \
      own = LARGER(own, next);                                   \
    }                                                            \
    REDUCE_RUN(result, LARGER, -infinity(), 0l, (long)TEAM, own) \
  }
