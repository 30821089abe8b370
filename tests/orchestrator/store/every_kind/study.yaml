# Every built-in agent and every environment. `store/` is what commit 74023bd wrote for it, and is never made again.
environments:
  sums: {kind: questions, path: questions.jsonl}
  judged:
    kind: questions
    path: questions.jsonl
    instructions: Be brief.
    grader: judge
    judge: {model: openai/judge, base_url: "http://127.0.0.1:9/v1", price: {input: 1, output: 10}}
  circuits: {kind: circuits, limit: 1}
  design: {kind: circuits, bundled: design, select: {level: 0}}
  simulink: {kind: simulink, engine: octave, select: {id: thermal-oven}}
  worlds: {kind: worlds, limit: 1, select: {level: L1}}
  simuverity: {kind: simuverity, path: checkout, sandbox: none}
  scripted: {kind: "./scripted.py:Scripted"}
agents:
  chat: &chat
    kind: chat
    model: openai/small
    base_url: http://127.0.0.1:9/v1
    price: {input: 1, output: 10}
    environments: [sums, judged, circuits, design, worlds, scripted]
  shell: {<<: *chat, tools: [shell], max_turns: 5, environments: [sums, worlds, scripted]}
  toolkit: {<<: *chat, tools: [task], environments: [simulink]}
  mcp:
    <<: *chat
    mcp_servers: {near: {run: [python3, mcp_server.py], env: {UNIT: V}}, far: {url: "http://127.0.0.1:19/mcp"}}
    environments: [sums]
  claude: &coder
    kind: claude-code
    model: claude-sonnet-4-5
    base_url: http://127.0.0.1:9
    price: {input: 1, output: 10}
    max_cost_usd: 5
    environments: [sums, simulink]
  codex: {<<: *coder, kind: codex, model: mock-model, base_url: "http://127.0.0.1:9/v1", environments: [sums]}
  gemini: {<<: *coder, kind: gemini-cli, model: gemini-2.5-pro, environments: [sums]}
  command:
    kind: command
    run: [sh, solve.sh]
    files: [kit]
    workspace: template
    environments: [sums, simulink, worlds, scripted]
  theirs:
    kind: simuverity
    harness: claude-code
    model: claude-opus-4-8
    mcp_config: mcp.json
    checkout: checkout
    sandbox: none
    environments: [simuverity]
  mine: {kind: "./mine.py:Mine", kit: kit, environments: [sums, scripted]}
  oracle: {kind: oracle, environments: [sums, circuits, design, simulink, worlds, simuverity]}
  nothing: {kind: nothing, environments: [sums]}
  replay: {kind: replay, path: replies.jsonl, environments: [sums]}
limits:
  licences: {MATLAB: 2, SIMULINK: 2}
  ledger: ledger
mlflow: {enabled: false}
