"""Keys in plain words. A key that is not listed is spelt out from its name."""

_TITLES = {
    "dataset": "Data set",
    "real": "Tools that really run",
    "with": "With arguments",
    "llm_interface": "Model",
    "llm_interfaces": "Models",
    "mcp_interfaces": "MCP servers",
    "api_interfaces": "REST APIs",
    "openapi": "OpenAPI file",
    "base_url": "Base URL",
    "sub_agents": "Sub-agents",
    "subagent_questions": "Sub-agents’ questions",
    "allow_sub_agents": "Workers",
    "max_sub_agents": "Max sub-agents",
    "read_only": "Read-only",
    "auto_load": "Auto-load",
    "pre_tool_call": "Before a tool call",
    "post_tool_call": "After a tool call",
    "api_base": "Address",
    "api_key_env": "Key variable",
    "params": "Parameters",
    "env": "Environment",
    "url": "URL",
    "widget": "Tables and charts",
    "search_reference": "Search references",
    "secondary_model_reasoning_effort": "Secondary model’s thinking",
    "compaction_threshold_fraction": "Compaction threshold",
    "compaction_context_window_tokens": "Context window",
    "compaction_keep_recent_messages": "Recent messages kept",
    "compaction_interface": "Compaction model",
}


def title_of(key: str) -> str:
    return _TITLES.get(key) or key.replace("_", " ").capitalize()
