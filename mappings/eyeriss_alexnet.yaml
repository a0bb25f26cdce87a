# Row stationary, with AlexNet's convolutions placed on as many cells as Eyeriss uses: for --model alexnet_convolutions
# --accelerator eyeriss. Filter rows lie on D1 and output rows on D2; channels fill what is left. The order of the
# loops in time and the tiles are searched.
- name: conv1
  spatial_mapping: {D1: ["FY, 11"], D2: ["OY, 7", "K, 2"]}

# The chip folds the 27 output rows into two strips, one above the other. Here the rows take two passes, and the
# second strip takes another filter: 135 cells on average, as well.
- name: conv2
  spatial_mapping: {D1: ["FY, 5", "K, 2"], D2: ["OY, 14"]}

- name: conv3
  spatial_mapping: {D1: ["FY, 3", "K, 4"], D2: ["OY, 13"]}

- name: conv4
  spatial_mapping: {D1: ["FY, 3", "C, 2", "K, 2"], D2: ["OY, 13"]}

- name: conv5
  spatial_mapping: {D1: ["FY, 3", "C, 2", "K, 2"], D2: ["OY, 13"]}
