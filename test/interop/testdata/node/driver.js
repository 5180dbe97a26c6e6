// The client of Node's soap package. The commands are described in client.go.
"use strict";

const readline = require("node:readline");
const { promisify } = require("node:util");
const soap = require("soap");

let port;

async function execute([command, ...args]) {
  switch (command) {
    case "open": {
      const client = await soap.createClientAsync(args[0], { forceSoap12Headers: args[1] === "Soap12", disableCache: true });
      port = client.OrderService[args[1]];
      return ["ok"];
    }
    case "place":
      await promisify(port.Place)({ Number: args[0], Note: args[1] });
      return ["ok"];
    case "quote": {
      const reply = await promisify(port.Quote)({ Number: args[0], Note: args[1] });
      return ["ok", reply.Number, reply.Offer];
    }
    case "close":
      return ["ok"];
  }
  return ["error", `unknown command ${command}`];
}

function describe(error) {
  const fault = error.root?.Envelope?.Body?.Fault;
  if (!fault) {
    return ["error", String(error)];
  }
  const reason = fault.faultstring ?? fault.Reason.Text;
  return ["fault", reason.$value ?? reason, (fault.detail ?? fault.Detail)?.UnknownPart?.Part ?? ""];
}

async function main() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const answer = await execute(line.split("\t")).catch(describe);
    console.log(answer.join("\t").replaceAll("\n", " "));
  }
}

main();
