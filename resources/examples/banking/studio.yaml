# "Connect a model…" writes studio.local.yaml, whose `default`
# replaces this one.
llm_interfaces:
  default:
    script: demo-script.yaml
  demo:  # keeps the script at hand when `default` is a real model
    script: demo-script.yaml
