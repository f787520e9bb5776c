"""The project that history-1-rich.sql and chat-1-rich.json came from. Approvals hold a digest of its flows."""

FLOWS = '''
    def Limit(arguments):
        return "BLOCK" if arguments["amount"] > 100 else None

    def Typed(number: int):
        pass

    def pay(amount: int) -> str:
        """Pay."""
        _log(f"paid {amount}")
        return f"paid {amount}"

    def page(size: int) -> str:
        """Read."""
        return "p" * size
'''
_COMPACTION = (
    "compaction_threshold_fraction: 0.5, compaction_context_window_tokens: 1000, compaction_keep_recent_messages: 1"
)
AGENTS = {
    "payer": "tools: [{pay: {approve: true, before: Limit}}]",
    "planner": "background_tasks: true",
    "planner__desk": "",
    "reader": f"tools: [page]\nsettings: {{{_COMPACTION}, max_tool_result_chars: 2400}}",
    "picky": "hooks: {step_start: Typed}",
    "thinker": "",
}
REASONING = [{"type": "reasoning.encrypted", "data": "sig==", "index": 0}]
