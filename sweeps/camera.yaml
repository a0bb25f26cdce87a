# A chip for a camera: ResNet-18 on frames of 1280x720, 30 times a second, within 1 W.
models:
  - {model: resnet18, input_shapes: {image: [1, 3, 720, 1280]}}
rate: 30
limits: {power: 1 W}

parameters:
  operational_array.sizes: [[32, 32], [64, 64]]
  memories.buffer.size: [128 KiB, 1 MiB]

accelerator:
  name: camera_npu
  clock_mhz: 600
  technology_nm: 22
  leakage_mw: 30
  operational_array:
    {dimensions: [D1, D2], sizes: [64, 64], input_precision: [8, 8], accumulator_precision: 32,
     unit_energy: 0.25, unit_area: 0.0004, unit_leakage_mw: 0.01}
  memories:
    weights: {operands: [I2], served_dimensions: [], size: 16 B, bandwidth: 8, r_cost: 0.03, w_cost: 0.04, area: 0.00003}
    sums: {operands: [O], served_dimensions: [D2], size: 256 B, bandwidth: 64, bandwidth_min: 32, r_cost: 0.5, w_cost: 0.8, area: 0.0004}
    buffer: {operands: [I1, I2, O], served_dimensions: [D1, D2], size: 1 MiB, bandwidth: 1024, bandwidth_min: 64, auto_cost_extraction: true, leakage_mw: 25}
    lpddr: {operands: [I1, I2, O], served_dimensions: [D1, D2], size: 1 GiB, bandwidth: 12.8 GB/s, bandwidth_min: 128, rw_port: 1, r_cost: 20 pJ/bit, w_cost: 20 pJ/bit}
