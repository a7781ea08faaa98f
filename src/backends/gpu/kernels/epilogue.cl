// Elementwise work on a kernel's result before that is stored. The host generates `compute`, as for
// program.cl. Its first input is the result, rounded to the dtype ROUNDED, and LATER_INPUTS lists
// the others. Those are matrices of the result's shape.

#define EPILOGUE_OPERAND(i, dtype) , TENSOR(dtype, in##i), long row_stride##i, long column_stride##i
#define EPILOGUE_PARAMETERS \
  GLOBAL long* fault LATER_INPUTS(EPILOGUE_OPERAND) EXTRAS(EXTRA_PARAMETER)

#define EPILOGUE_ELEMENT(i, dtype) \
  , in##i[in##i##_start + row * row_stride##i + column * column_stride##i]

// What to store for `value`, which is at `row` and `column` and is element `index` of the result.
#define AFTER_EPILOGUE(value, index) \
  compute(fault, index, STORE(ROUNDED)(value) LATER_INPUTS(EPILOGUE_ELEMENT) EXTRAS(EXTRA_ARGUMENT))
