// Runs a program with a loopback port that leads to a Unix socket, which is all that a sandbox has for a network.
// Usage: node relay.js PORT SOCKET PROGRAM [ARG...]
const { spawn } = require("node:child_process");
const net = require("node:net");
const { signals } = require("node:os").constants;

const [port, socket, program, ...words] = process.argv.slice(2);

function giveUp(error) {
  console.error(`cannot run ${program}: ${error.message}`);
  process.exit(127);
}

const server = net.createServer({ noDelay: true }, (inside) => {
  const outside = net.connect(socket);
  inside.on("error", () => outside.destroy()).pipe(outside);
  outside.on("error", () => inside.destroy()).pipe(inside);
});
server.on("error", giveUp).listen(Number(port), "127.0.0.1", () => {
  const child = spawn(program, words, { stdio: "inherit" }).on("error", giveUp);
  child.on("exit", (status, signal) => process.exit(status ?? 128 + signals[signal]));
});
