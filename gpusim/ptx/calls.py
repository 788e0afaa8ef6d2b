"""Which functions each call may reach."""

from functools import cached_property

import networkx as nx

from gpusim.ptx.syntax import (
    Function,
    Group,
    Instruction,
    Module,
    Operand,
    Register,
    Symbol,
    flatten,
)


def target_of(call: Instruction) -> Symbol | Register | None:
    """The function that a call names, or the register that points to one."""
    target = next((each for each in call.operands if not isinstance(each, Group)), None)
    return target if isinstance(target, Symbol | Register) else None


def arguments_of(call: Instruction) -> tuple[Operand, ...]:
    """A call's arguments."""
    lists = [each for each in call.operands[1:] if isinstance(each, Group)]
    return tuple(flatten(tuple(lists)))


class CallGraph:
    """The calls that an entry can make."""

    def __init__(self, module: Module, entry: Function) -> None:
        self._module = module
        self._functions = {n: each for n, each in module.functions.items() if not each.is_entry}
        graph, pending = nx.DiGraph(), [entry]
        graph.add_node(entry)
        while pending:
            caller = pending.pop()
            calls = (each for each in caller.instructions if each.opcode == "call")
            callees = dict.fromkeys(callee for call in calls for callee in self.callees(call))
            pending += (callee for callee in callees if callee not in graph)
            graph.add_edges_from((caller, callee) for callee in callees)
        cycles = (each for each in nx.strongly_connected_components(graph) if len(each) > 1)
        recursive = set(nx.nodes_with_selfloops(graph)).union(*cycles)
        self.recursive: list[Function] = [each for each in graph if each in recursive]

    def callees(self, call: Instruction) -> list[Function]:
        """A pointer may hold any function whose address is taken and whose signature fits."""
        target = target_of(call)
        if isinstance(target, Register):
            shape = len(call.destinations), len(arguments_of(call))
            return [f for f in self._address_taken if (len(f.returns), len(f.parameters)) == shape]
        return [self._functions[target.name]] if target and target.name in self._functions else []

    @cached_property
    def _address_taken(self) -> list[Function]:
        functions = self._module.functions.values()
        scopes: list[Module | Function] = [self._module, *functions]
        variables = (each for scope in scopes for each in scope.variables.values())
        names = {symbol.name for each in variables for _, symbol in each.pointers}
        uses = (each for f in functions for each in f.instructions if each.opcode != "call")
        names |= {s.name for each in uses for s in each.sources if isinstance(s, Symbol)}
        return [each for name, each in self._functions.items() if name in names]
