# AlexNet's five convolutions as Eyeriss was measured on them: a batch of 4, 16 bits, and inputs stored with their
# padding. small_cnn.yaml explains the keys.
- id: 0
  name: conv1
  operator_type: Conv
  equation: O[b][g][k][oy][ox] += W[g][k][c][fy][fx] * I[b][g][c][iy][ix]
  dimension_relations: [ix = 4*ox + fx, iy = 4*oy + fy]
  loop_dims: [B, G, K, C, OY, OX, FY, FX]
  loop_sizes: [4, 1, 96, 3, 55, 55, 11, 11]
  operand_precision: {W: 16, I: 16, O: 16, O_final: 16}

- id: 1
  name: conv2
  operator_type: Conv
  equation: O[b][g][k][oy][ox] += W[g][k][c][fy][fx] * I[b][g][c][iy][ix]
  dimension_relations: [ix = ox + fx, iy = oy + fy]
  loop_dims: [B, G, K, C, OY, OX, FY, FX]
  loop_sizes: [4, 2, 128, 48, 27, 27, 5, 5]
  operand_precision: {W: 16, I: 16, O: 16, O_final: 16}

- id: 2
  name: conv3
  operator_type: Conv
  equation: O[b][g][k][oy][ox] += W[g][k][c][fy][fx] * I[b][g][c][iy][ix]
  dimension_relations: [ix = ox + fx, iy = oy + fy]
  loop_dims: [B, G, K, C, OY, OX, FY, FX]
  loop_sizes: [4, 1, 384, 256, 13, 13, 3, 3]
  operand_precision: {W: 16, I: 16, O: 16, O_final: 16}

- id: 3
  name: conv4
  operator_type: Conv
  equation: O[b][g][k][oy][ox] += W[g][k][c][fy][fx] * I[b][g][c][iy][ix]
  dimension_relations: [ix = ox + fx, iy = oy + fy]
  loop_dims: [B, G, K, C, OY, OX, FY, FX]
  loop_sizes: [4, 2, 192, 192, 13, 13, 3, 3]
  operand_precision: {W: 16, I: 16, O: 16, O_final: 16}

- id: 4
  name: conv5
  operator_type: Conv
  equation: O[b][g][k][oy][ox] += W[g][k][c][fy][fx] * I[b][g][c][iy][ix]
  dimension_relations: [ix = ox + fx, iy = oy + fy]
  loop_dims: [B, G, K, C, OY, OX, FY, FX]
  loop_sizes: [4, 2, 128, 192, 13, 13, 3, 3]
  operand_precision: {W: 16, I: 16, O: 16, O_final: 16}
