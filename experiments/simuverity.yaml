# The SimuVerity paper's grid: 6 agents x 101 tasks x 3 repeats, through the benchmark's own harness.
# It has never been run with MATLAB: read docs/guides/simuverity.md, and try `limit: 1` first.
#   git clone https://github.com/SimuVerity/SimuVerity && pip install numpy h5py
#   write matlab-mcp.json:
#     {"mcpServers": {"matlab": {"command": "/path/to/matlab-mcp-core-server",
#       "args": ["--matlab-display-mode=nodesktop", "--initial-working-folder=.", "--disable-telemetry=true"]}}}
#   benchgrid run simuverity.yaml
# The release gives the models' names, but neither their API ids nor their addresses. Check the ids, and
# set each *_URL to an address that speaks Anthropic's API.
environments:
  simuverity: {kind: simuverity, path: SimuVerity, sandbox: none}
agents:
  opus: &claude
    kind: simuverity
    harness: claude-code
    model: claude-opus-4-8
    checkout: SimuVerity
    mcp_config: matlab-mcp.json
    sandbox: none
  gpt: {<<: *claude, harness: codex, model: gpt-5.5}
  deepseek:
    <<: *claude
    model: deepseek-v4-pro
    env_from: {ANTHROPIC_BASE_URL: DEEPSEEK_URL, ANTHROPIC_AUTH_TOKEN: DEEPSEEK_API_KEY}
  qwen-max:
    <<: *claude
    model: qwen3.8-max
    env_from: {ANTHROPIC_BASE_URL: QWEN_URL, ANTHROPIC_AUTH_TOKEN: QWEN_API_KEY}
  glm:
    <<: *claude
    model: glm-5.3-flash
    env_from: {ANTHROPIC_BASE_URL: GLM_URL, ANTHROPIC_AUTH_TOKEN: GLM_API_KEY}
  qwen-27b:
    <<: *claude
    model: Qwen3.8-27B-FP8
    env_from: {ANTHROPIC_BASE_URL: LOCAL_URL, ANTHROPIC_AUTH_TOKEN: LOCAL_API_KEY}
repeats: 3
limits:
  licences: {MATLAB: 4, SIMULINK: 4}   # the seats that you may take
