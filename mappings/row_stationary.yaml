# Each multiplier slides one row of a filter along one row of the input, and makes one row of partial sums.
# Filter rows lie on D1 and output rows on D2; any further axes are open. A 3x3 filter fills only three places of
# D1. To put channels on the rest, add C to D1 and K to D2, and run with --mixed.
- name: default
  spatial_mapping_hint:
    D1: [FY]
    D2: [OY]
  # Innermost first; "*" leaves a size to the search. The other loops run outside these, in the best order.
  temporal_ordering:
    - [FX, "*"]
    - [OX, "*"]

# An entry for an operator type goes before `default`; this one serves every matrix product. A product has no filter
# rows: each multiplier runs along one row of the input and one column of the weights.
- name: MatMul
  spatial_mapping_hint:
    D1: [K]
    D2: [D]
  temporal_ordering:
    - [C, "*"]
