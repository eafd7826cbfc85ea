# Case 5 of Yuan et al., "Decentralized Training of Foundation Models in Heterogeneous
# Environments" (2022): eight regions on three continents.
name: worldwide
regions:
  - {name: Oregon, devices: 8}
  - {name: Virginia, devices: 8}
  - {name: Ohio, devices: 8}
  - {name: Tokyo, devices: 8}
  - {name: Seoul, devices: 8}
  - {name: London, devices: 8}
  - {name: Frankfurt, devices: 8}
  - {name: Ireland, devices: 8}
within: {delay_ms: 5, bandwidth_gbps: 2}
links:
  - {between: [Oregon, Virginia], delay_ms: 67, bandwidth_gbps: 0.79}
  - {between: [Oregon, Ohio], delay_ms: 49, bandwidth_gbps: 1.1}
  - {between: [Oregon, Tokyo], delay_ms: 96, bandwidth_gbps: 0.523}
  - {between: [Oregon, Seoul], delay_ms: 124, bandwidth_gbps: 0.46}
  - {between: [Oregon, London], delay_ms: 136, bandwidth_gbps: 0.42}
  - {between: [Oregon, Frankfurt], delay_ms: 143, bandwidth_gbps: 0.404}
  - {between: [Oregon, Ireland], delay_ms: 124, bandwidth_gbps: 0.482}
  - {between: [Virginia, Ohio], delay_ms: 11, bandwidth_gbps: 1.12}
  - {between: [Virginia, Tokyo], delay_ms: 143, bandwidth_gbps: 0.524}
  - {between: [Virginia, Seoul], delay_ms: 172, bandwidth_gbps: 0.5}
  - {between: [Virginia, London], delay_ms: 76, bandwidth_gbps: 1.16}
  - {between: [Virginia, Frankfurt], delay_ms: 90, bandwidth_gbps: 1.02}
  - {between: [Virginia, Ireland], delay_ms: 67, bandwidth_gbps: 1.05}
  - {between: [Ohio, Tokyo], delay_ms: 130, bandwidth_gbps: 0.694}
  - {between: [Ohio, Seoul], delay_ms: 159, bandwidth_gbps: 0.529}
  - {between: [Ohio, London], delay_ms: 86, bandwidth_gbps: 1.05}
  - {between: [Ohio, Frankfurt], delay_ms: 99, bandwidth_gbps: 0.799}
  - {between: [Ohio, Ireland], delay_ms: 77, bandwidth_gbps: 1.14}
  - {between: [Tokyo, Seoul], delay_ms: 34, bandwidth_gbps: 1.1}
  - {between: [Tokyo, London], delay_ms: 210, bandwidth_gbps: 0.366}
  - {between: [Tokyo, Frankfurt], delay_ms: 223, bandwidth_gbps: 0.36}
  - {between: [Tokyo, Ireland], delay_ms: 199, bandwidth_gbps: 0.465}
  - {between: [Seoul, London], delay_ms: 238, bandwidth_gbps: 0.342}
  - {between: [Seoul, Frankfurt], delay_ms: 235, bandwidth_gbps: 0.358}
  - {between: [Seoul, Ireland], delay_ms: 228, bandwidth_gbps: 0.335}
  - {between: [London, Frankfurt], delay_ms: 14, bandwidth_gbps: 1.14}
  - {between: [London, Ireland], delay_ms: 12, bandwidth_gbps: 1.09}
  - {between: [Frankfurt, Ireland], delay_ms: 24, bandwidth_gbps: 1.08}
