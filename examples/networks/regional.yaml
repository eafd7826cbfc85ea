# Case 4 of Yuan et al., "Decentralized Training of Foundation Models in Heterogeneous
# Environments" (2022): four regions of the United States.
name: regional
regions:
  - {name: Virginia, devices: 16}
  - {name: Oregon, devices: 16}
  - {name: California, devices: 16}
  - {name: Ohio, devices: 16}
within: {delay_ms: 5, bandwidth_gbps: 2}
links:
  - {between: [Virginia, Oregon], delay_ms: 67, bandwidth_gbps: 1.15}
  - {between: [Virginia, California], delay_ms: 59, bandwidth_gbps: 1.05}
  - {between: [Virginia, Ohio], delay_ms: 11, bandwidth_gbps: 1.12}
  - {between: [Oregon, California], delay_ms: 12, bandwidth_gbps: 1.25}
  - {between: [Oregon, Ohio], delay_ms: 49, bandwidth_gbps: 1.1}
  - {between: [California, Ohio], delay_ms: 52, bandwidth_gbps: 1.02}
