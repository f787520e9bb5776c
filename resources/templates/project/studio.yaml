llm_interfaces:
  # A scripted model needs no key. "Connect a model…" replaces it for you alone, in studio.local.yaml.
  # To give the whole team a real model, write `model: openai/gpt-6.2-sol` in place of `script`.
  default:
    script: demo-script.yaml
