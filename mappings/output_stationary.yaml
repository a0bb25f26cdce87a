# Each accumulator keeps one output until it is complete, so no partial sum is written back and fetched again.
# A layer skips the loops that it lacks, so one entry serves convolutions and matrix products.
- name: default
  # The loops that may lie on each axis: all are indices of the output. Any further axes are open.
  spatial_mapping_hint:
    D1: [K, G]
    D2: [OX, OY, OZ, D, H, B]
  # Innermost first; "*" leaves a size to the search. The loops that are summed over run to their end, and the
  # others run outside them in the best order.
  temporal_ordering:
    - [FX, "*"]
    - [FY, "*"]
    - [FZ, "*"]
    - [C, "*"]
