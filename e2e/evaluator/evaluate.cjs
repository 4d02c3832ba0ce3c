// Reads an identity's policies and a list of accesses on standard input, and prints a verdict for each.
"use strict";

const { readFileSync } = require("node:fs");
const { runSimulation } = require("@cloud-copilot/iam-simulate");

/**
 * @typedef {{action: string, resource: string, context: Record<string, string | string[]>}} Access
 * @typedef {{arn: string, policies: object[], boundary: object | null}} Identity
 */

/**
 * @param {Identity} identity
 * @param {Access} access
 * @returns {Promise<string>}
 */
async function verdict({ arn, policies, boundary }, { action, resource, context }) {
  const simulation = {
    request: {
      principal: arn,
      action,
      // The caller's account throughout, as AWS lets every account use its public images and parameters.
      resource: { resource, accountId: arn.split(":")[4] },
      contextVariables: { "aws:PrincipalArn": arn, ...context },
    },
    identityPolicies: policies.map((policy, index) => ({ name: `policy-${index}`, policy })),
    permissionBoundaryPolicies: boundary ? [{ name: "boundary", policy: boundary }] : undefined,
    serviceControlPolicies: [],
    resourceControlPolicies: [],
  };
  const answer = await runSimulation(simulation, {});
  return answer.resultType === "error" ? JSON.stringify(answer.errors) : answer.overallResult;
}

/** @returns {Promise<void>} */
async function main() {
  /** @type {{identity: Identity, accesses: Access[]}} */
  const { identity, accesses } = JSON.parse(readFileSync(0, "utf8"));
  for (const access of accesses) {
    process.stdout.write(`${await verdict(identity, access)}\n`);
  }
}

main();
