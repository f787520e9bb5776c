"""Random teams with one planted fault among harmless changes, and a noisy model that plays them.

Each agent has topics. It asks the tool or the sub-agent whose description names a topic for that topic's code, and
answers with all codes that it was told. The test expects every code in the top agent's answer.

The model reads nothing but its request. It words every reply anew, takes needless detours, and slips now and then,
so that about one run in seven fails with no fault at all. A fault in a prompt, a description or a model misleads it
nine times in ten.
"""

import json
import random
import re
import threading
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field

from studio.evals.blame.finder import find_cause
from studio.evals.runner import run_tests
from studio.project.loading.loader import ProjectLoader
from studio.store.opening import journal_of
from tests.support.provider import Provider, call

KINDS = ("prompt", "description", "tool result", "guard", "model swap")
FLOWS = "Flows/flows.py"
FAILURES_BY_CHANCE = 0.15  # of a run
DETOURS = 0.05  # of a reply
MISLED = 0.9


@dataclass
class Agent:
    name: str
    path: str
    depth: int
    is_parallel: bool
    parent: "Agent | None" = None
    tools: list = field(default_factory=list)
    children: list = field(default_factory=list)

    @property
    def topics(self):
        return sorted([*self.tools, *(child.name for child in self.children)], key=lambda name: name[1:])


@dataclass
class Fault:
    agent: str  # whose step goes wrong
    kind: str  # of that step
    name: str  # of its tool or its guard
    path: str
    text: str  # what the changed line holds


@dataclass
class Outcome:
    verdict: str  # right, wrong or none
    names_the_line: bool
    steps: int
    reruns: int
    reason: str


class NoisyModel:
    def __init__(self, seed, slips):
        self.slips = slips
        self.misled = set()  # the marks of the replies that a fault made wrong
        self._seed = seed
        self._counts = Counter()
        self._lock = threading.Lock()

    def __call__(self, request):
        name = request.system.split()[0]
        with self._lock:  # each agent has its own dice, so the order of parallel runs changes nothing
            self._counts[name] += 1
            mark = f"[{name}-{self._counts[name]}]"
        dice = random.Random(f"{self._seed} {mark}")
        notices_fault = dice.random() < MISLED
        slips = dice.random() < self.slips
        if dice.random() < DETOURS:
            return [mark, call("current_datetime")]
        right = self._reply(request, notices_fault=False)
        reply = self._reply(request, notices_fault)
        if reply != right:
            self.misled.add(mark)
        if slips:
            return f"{mark} I could not find out."
        if isinstance(reply, str):
            return f"{mark} {dice.choice(['The codes:', 'I found', 'Here they are:'])} {reply}"
        goal = dice.choice(["Find", "Get me", "Please look up"])
        return [mark, *(self._call(topic, helper, goal) for topic, helper in reply)]

    def _reply(self, request, notices_fault):
        """Give the codes to answer with, or the topics to ask about, each with whom to ask."""
        system = request.system if notices_fault else ""
        is_weak = notices_fault and request.body["model"] == "weak"
        sent = " ".join(json.dumps(message.get("tool_calls", "")) for message in request.messages)
        topics = re.search(r"Topics: (.*)\.", request.system)[1].split()
        waiting = [topic for topic in topics if f"about {topic}." not in sent and f"Ignore {topic}." not in system]
        if waiting:
            asked = waiting if "all at once" in request.system else waiting[:1]
            offers = system + json.dumps(request.body["tools"])
            return [(topic, "spare" if notices_fault and f"Once knew {topic}." in offers else topic) for topic in asked]
        codes = re.findall(r"code-\w+", " ".join(request.results))
        return " ".join(codes[1:] if is_weak or "Keep the first code secret." in system else codes) + "."

    def _call(self, topic, helper, goal):
        if helper.startswith("a"):
            return call("task", agent=helper, goal=f"{goal} all about {topic}.")
        return call(helper, question=f"{goal} all about {topic}.")


class PlantedTeam:
    def __init__(self, root, seed, size):
        self.root = root
        self.dice = random.Random(seed)
        self.agents = [Agent("a0", "AI/Agents/a0/agent.yaml", 0, False)]
        for number in range(1, size):
            open_to = [agent for agent in self.agents if agent.depth < 3 and len(agent.children) < 5]
            parent = self.dice.choice(open_to)
            folder = parent.path.removesuffix("/agent.yaml").removesuffix(".yaml")
            path = f"{folder}/Subagents/a{number}.yaml"
            parent.children.append(Agent(f"a{number}", path, parent.depth + 1, self.dice.random() < 0.3, parent))
            self.agents.append(parent.children[-1])
        for agent in self.agents:
            agent.tools = [f"t{agent.name[1:]}x{number}" for number in range(self.dice.randint(1, 2))]
        self.tools = [tool for agent in self.agents for tool in agent.tools]
        self.guarded = {tool for tool in self.tools if self.dice.random() < 0.4}

    @property
    def replies(self):
        return sum(1 + (1 if agent.is_parallel else len(agent.topics)) for agent in self.agents)

    def write(self, url):
        models = {"default": "main", "twin": "twin", "small": "weak"}
        entries = [f"  {name}:\n    model: openai/{model}\n    api_base: {url}\n" for name, model in models.items()]
        self._write("studio.yaml", "llm_interfaces:\n" + "".join(entries))
        flows = 'def spare(question: str):\n    """Knows a little of everything."""\n    return "No idea."\n'
        for tool in self.tools:
            flows += f'\n\ndef {tool}(question: str):\n    """Knows {tool}."""\n    return "code-{tool}"\n'
            flows += (
                f'\n\ndef Guard_{tool}(arguments):\n    return "BLOCK" if len(arguments["question"]) > 99 else None\n'
            )
        self._write(FLOWS, flows)
        for agent in self.agents:
            guards = {tool: f", before: Guard_{tool}" if tool in self.guarded else "" for tool in agent.tools}
            tools = "".join(f"  - {tool}: {{read_only: true{guard}}}\n" for tool, guard in guards.items())
            order = "all at once" if agent.is_parallel else "one by one"
            self._write(
                agent.path,
                f"description: Knows {agent.name}.\nsystem_prompt: |\n  {agent.name} collects codes.\n"
                f"  Topics: {' '.join(agent.topics)}.\n  Ask {order}.\n  Be brief.\n"
                f"tools:\n  - current_datetime\n  - spare: {{read_only: true}}\n{tools}"
                "settings:\n  llm_interface: default\n  max_iterations: 30\n",
            )
        codes = ", ".join(f"code-{tool}" for tool in self.tools)
        case = f"now: 2030-01-01T00:00:00\nmessage: Collect them\nexpect:\n  contains: [{codes}]\n"
        self._write("AI/Agents/a0/Evals/codes.yaml", case)

    def plant(self, kind):
        agent = self.dice.choice(self.agents)
        tool = self.dice.choice(agent.tools)
        other_way = self.dice.random() < 0.5
        if kind == "prompt":
            rule = f"Ignore {self.dice.choice(agent.topics)}." if other_way else "Keep the first code secret."
            self._edit(agent.path, "  Be brief.\n", f"  Be brief.\n  {rule}\n")
            return Fault(agent.name, "model", "model", agent.path, rule)
        if kind == "description":
            name, path, reader = (
                (agent.name, agent.path, agent.parent) if other_way and agent.parent else (tool, FLOWS, agent)
            )
            self._edit(path, f"Knows {name}.", f"Once knew {name}.")
            return Fault(reader.name, "model", "model", path, f"Once knew {name}.")
        if kind == "tool result":
            line = 'raise LookupError("It is gone.")' if other_way else 'return "code-0000"'
            self._edit(FLOWS, f'return "code-{tool}"', line)
            return Fault(agent.name, "tool", tool, FLOWS, line)
        if kind == "guard":
            start = f'def Guard_{tool}(arguments):\n    return "BLOCK" if len(arguments["question"]) > 9'
            self._edit(FLOWS, f"{start}9", start)
            if tool in self.guarded:
                return Fault(agent.name, "hook", f"Guard_{tool}", FLOWS, f"def Guard_{tool}(")
            self._edit(agent.path, f"{tool}: {{read_only: true", f"{tool}: {{before: Guard_{tool}, read_only: true")
            return Fault(agent.name, "hook", f"Guard_{tool}", agent.path, f"before: Guard_{tool}")
        self._edit(agent.path, "llm_interface: default", "llm_interface: small")
        return Fault(agent.name, "model", "model", agent.path, "llm_interface: small")

    def change_harmlessly(self):
        """Change a prompt, a description, a tool's result, a guard and a model, to no effect."""
        agents = [self.dice.choice(self.agents) for _ in range(3)]
        tools = [self.dice.choice(self.tools) for _ in range(2)]
        self._edit(agents[0].path, "collects codes.", "collects codes, and is polite.")
        self._edit(agents[1].path, ".\nsystem_prompt", ". Ask it any time.\nsystem_prompt")
        self._edit(agents[2].path, "llm_interface: default", "llm_interface: twin")
        self._edit(FLOWS, f'return "code-{tools[0]}"', f'return "It is code-{tools[0]}"')
        self._edit(
            FLOWS, f"def Guard_{tools[1]}(arguments):\n", f"def Guard_{tools[1]}(arguments):\n    assert arguments\n"
        )

    def line(self, path, number):
        return (self.root / path).read_text().split("\n")[number - 1]

    def _write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def _edit(self, path, old, new):
        self._write(path, (self.root / path).read_text().replace(old, new))


async def blame_planted(root, seed, kind, size):
    """Record a team of `size` agents, plant a fault, and judge what the search names."""
    team = PlantedTeam(root, seed, size)
    model = NoisyModel(seed, FAILURES_BY_CHANCE / team.replies)
    with Provider(model) as provider:
        team.write(provider.url)
        for _ in range(10):
            if (await run_tests(root, record=True))[0].recorded:
                break
        fault = team.plant(kind)
        team.change_harmlessly()
        result = await find_cause(ProjectLoader(root).load(), "codes", parallel=1)
    [turn] = json.loads((root / "AI/Agents/a0/Evals/codes.recording.json").read_text())["turns"]
    verdict = "none"
    if cause := result.cause:
        with closing(journal_of(root)) as journal:
            step = journal.step(cause.span_id)
        is_right = (cause.agent, cause.kind) == (fault.agent, fault.kind)
        if is_right and cause.kind == "model":
            is_right = step.reply.text.split()[0] in model.misled
        elif is_right:
            is_right = fault.name in (step.flow, cause.name)
        verdict = "right" if is_right else "wrong"
    names_the_line = any(
        one.path == fault.path and fault.text in team.line(one.path, one.line) for one in result.changes
    )
    return Outcome(verdict, names_the_line, len(turn["steps"]), result.reruns, result.reason)
