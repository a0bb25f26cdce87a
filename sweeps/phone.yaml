# A chip for a phone: a small language model with 4-bit weights, which answers a prompt of 512 tokens with 64.
models:
  - {model: small_llm, prompt_tokens: 512, new_tokens: 64}
precision: {W: 4}
limits: {first_token: 0.25 s, tokens_per_second: 60, power: 2 W}

parameters:
  operational_array.sizes: [[32, 32], [64, 32]]
  memories.lpddr.bandwidth: [12.8 GB/s, 25.6 GB/s]
  memories.lpddr.area: [1, 2]  # mm² of its interface, on the chip
together: [memories.lpddr.bandwidth, memories.lpddr.area]

accelerator:
  name: phone_npu
  clock_mhz: 800
  technology_nm: 22
  leakage_mw: 30
  operational_array:
    {dimensions: [D1, D2], sizes: [32, 32], input_precision: [8, 8], accumulator_precision: 32,
     unit_energy: 0.25, unit_area: 0.0004, unit_leakage_mw: 0.01}
  vector_unit: {lanes: 128, unit_energy: 0.5, unit_area: 0.002}
  memories:
    weights: {operands: [I2], served_dimensions: [], size: 16 B, bandwidth: 8, bandwidth_min: 4, r_cost: 0.03, w_cost: 0.04, area: 0.00003}
    sums: {operands: [O], served_dimensions: [D2], size: 256 B, bandwidth: 64, bandwidth_min: 32, r_cost: 0.5, w_cost: 0.8, area: 0.0004}
    buffer: {operands: [I1, I2, O], served_dimensions: [D1, D2], size: 1 MiB, bandwidth: 1024, bandwidth_min: 64, auto_cost_extraction: true, leakage_mw: 25}
    lpddr: {operands: [I1, I2, O], served_dimensions: [D1, D2], size: 4 GiB, bandwidth: 12.8 GB/s, bandwidth_min: 128, rw_port: 1, r_cost: 8 pJ/bit, w_cost: 8 pJ/bit, area: 1}
