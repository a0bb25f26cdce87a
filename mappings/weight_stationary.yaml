# Each multiplier keeps one weight while every input that needs it passes by.
# A layer skips the loops that it lacks, so one entry serves 2D convolutions and matrix products.
- name: default
  # The loops that may lie on each axis: all are indices of the weights. The search picks loops and factors.
  # Any further axes are open.
  spatial_mapping_hint:
    D1: [K, G]
    D2: [C, FX, FY]
  # Innermost first; "*" leaves a size to the search. The loops that reuse a weight run to their end, and the
  # others run outside them in the best order. An open stretch, "*" alone, would let these loops run outside too.
  temporal_ordering:
    - [OX, "*"]
    - [OY, "*"]
    - [D, "*"]
    - [B, "*"]
