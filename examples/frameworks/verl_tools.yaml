# With this folder on PYTHONPATH, give verl:
#   actor_rollout_ref.rollout.agent.default_agent_loop=tool_agent
#   actor_rollout_ref.rollout.multi_turn.tool_config_path=verl_tools.yaml
tools:
  - class_name: verl_tool.PythonTool
    config: {type: native, timeout_s: 30}
    tool_schema:
      type: function
      function:
        name: python
        description: Runs Python, and keeps its variables from one call to the next.
        parameters:
          type: object
          properties:
            code: {type: string, description: The code to run.}
          required: [code]
