# Attaches a memory service to every task. From the folder above this one:
#   gym dataset validate memory --sandbox opensandbox --config deployment.yaml --config memory/job.yaml
# Relative paths start at the working directory. On a cluster, write absolute ones.
harbor_environment_server:
  environment_servers:
    harbor:
      task_mcp_grants: required
      compose_variables:
        MEMORY_NAMESPACE: {value: nightly}
      compose_overlay:
        files: [memory/overlay.yaml]
        prompt_template: memory/prompt.j2
        mcp_servers:
          - name: memory
            transport: streamable-http
            url: http://memory:8000/mcp
