"""Print docs/operators.md, from the operators that the library has."""

from collections import defaultdict

import anybf16

by_opset: dict[int, list[str]] = defaultdict(list)
for name, opset in sorted(anybf16.supported_operators().items()):
    by_opset[opset].append(f"`{name}`")

count = sum(map(len, by_opset.values()))
print(f"""# Operators

anybf16 runs these {count} ONNX operators, in the opset given and in every later one.
`tools/operator_table.py` writes this page.

| From opset | Operators |
|---|---|""")
for opset, names in sorted(by_opset.items()):
    print(f"| {opset} | {' '.join(names)} |")
