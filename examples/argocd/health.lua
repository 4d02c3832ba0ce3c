-- Argo CD's health check for a KarpenterFargateStack. It needs no useOpenLibs.
-- docs/gitops.md shows how to add it to argocd-cm.

---@class Condition
---@field type string
---@field status "True"|"False"|"Unknown"
---@field message string

---@class Pool
---@field name string
---@field rollout? {state: string, message: string?}

---@class Stack
---@field metadata {generation: integer}
---@field spec {suspend: boolean?}
---@field status? {observedGeneration: integer?, conditions: Condition[]?, nodePools: Pool[]?}

---@class Health
---@field status "Healthy"|"Progressing"|"Degraded"|"Suspended"
---@field message string

---@type Stack
local stack = obj

---@return Health
local function health()
  if stack.spec.suspend then
    return { status = "Suspended", message = "spec.suspend is true." }
  end
  local status = stack.status
  if status == nil or status.observedGeneration ~= stack.metadata.generation then
    return { status = "Progressing", message = "The operator has not seen this spec yet." }
  end

  ---@type table<string, Condition?>
  local holds = {}
  for _, condition in ipairs(status.conditions or {}) do
    if condition.status == "True" then
      holds[condition.type] = condition
    end
  end
  if holds.Stalled then
    return { status = "Degraded", message = holds.Stalled.message }
  end
  -- A failed rollout stalls the stack, but not in a pass that ends early, as when AWS is down.
  for _, pool in ipairs(status.nodePools or {}) do
    local rollout = pool.rollout
    if rollout and rollout.state == "Failed" then
      local message = "In pool " .. pool.name .. ", " .. (rollout.message or "a rollout has failed")
      return { status = "Degraded", message = message }
    end
  end
  -- Nodes that await approval still work, so they must not hold up later sync waves.
  if holds.Ready then
    return { status = "Healthy", message = (holds.RolloutPending or holds.Ready).message }
  end
  return { status = "Progressing", message = holds.Reconciling and holds.Reconciling.message or "Not ready yet." }
end

return health()
