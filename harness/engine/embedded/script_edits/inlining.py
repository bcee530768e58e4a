"""Edits that should leave the behaviour as it is: modules, functions, values and classes are inlined."""

import ast
import builtins
import re
from typing import Any, Dict, Iterator, List, Optional

from script_edits.deleting import removal
from script_edits.program import Change, Program
from script_edits.source import (
    COMPREHENSIONS,
    FUNCTIONS,
    IMPORTS,
    Node,
    Source,
    Statement,
    Variable,
)
from script_edits.text import (
    Edit,
    digest,
    edited,
    lines_of,
    reindented,
)


def is_main_guard(node: Node) -> bool:
    test = ast.dump(node.test) if isinstance(node, ast.If) else ""
    return "'__name__'" in test and "'__main__'" in test and "[Eq()]" in test


def is_future_import(node: Node) -> bool:
    return isinstance(node, ast.ImportFrom) and node.module == "__future__"


def inlined_modules(program: Program) -> Iterator[Change]:
    """Puts each local module's text where it is first imported."""
    if len(program.sources) == 1:
        return
    names: Dict[Variable, str] = {}
    taken: Dict[str, str] = {}  # name -> what is imported under it
    packages = {module.partition(".")[0] for module in program.file_of}

    def origin(variable: Variable) -> Variable:
        exported = program.exported(variable.imported)
        return origin(exported) if exported and exported is not variable else variable

    def is_local_import(variable: Variable) -> bool:
        return variable.imported.partition(".")[0] in packages

    for source in [program.main, *program.sources.values()]:
        for name, variable in source.scope.variables.items():
            if variable not in names and not is_local_import(variable):
                clashes = name in taken and not variable.imported
                names[variable] = program.unused_name(name, taken) if clashes else name
                taken[names[variable]] = variable.imported
    done = {program.main.module}
    futures: List[str] = []

    def expanded(source: Source) -> str:
        edits: List[Edit] = []
        for variable in source.scope.variables.values():
            if names.get(variable, variable.name) != variable.name:
                edits += program.renaming(source, variable, names[variable])
        gone = set()
        for statement in source.statements:
            for module in (m for node in statement.nodes for m in program.local_imports(source, node)):
                gone |= {statement} if isinstance(statement.node, IMPORTS) else set()
                if module not in done:
                    done.add(module)
                    top = [statement, *statement.ancestors()][-1]
                    edits.append((top.start, top.start, expanded(program.sources[module])))
            if is_future_import(statement.node):
                futures.append(statement.text)
            if is_future_import(statement.node) or (
                is_main_guard(statement.node) and source is not program.main
            ):
                gone.add(statement)
            for node in statement.nodes:
                exported = program.exported(program.dotted(node))
                if exported and origin(exported) in names:
                    edits.append(source.put(node, names[origin(exported)]))
        edits += removal(gone).get(source, [])
        # Insertions at one place keep their order, since sorting is stable.
        return edited(source.text, edits)

    text = expanded(program.main)
    shebang = "".join(lines_of(text)[:1]) if text.startswith("#!") else ""
    yield ">modules" + digest(text), {program.script: shebang + "".join(futures) + text[len(shebang) :]}


def bound_arguments(function: Node, call: Node) -> Optional[Dict[str, Node]]:
    """The expression that each parameter gets, if that is plain to see."""
    parameters = function.args
    ordered = [p.arg for p in getattr(parameters, "posonlyargs", []) + parameters.args]
    if parameters.vararg or parameters.kwarg or any(isinstance(a, ast.Starred) for a in call.args):
        return None
    values = dict(zip(ordered, call.args))
    values.update((keyword.arg, keyword.value) for keyword in call.keywords)
    defaults = [*zip(ordered[::-1], parameters.defaults[::-1])]
    defaults += [(p.arg, value) for p, value in zip(parameters.kwonlyargs, parameters.kw_defaults) if value]
    for name, value in defaults:
        values.setdefault(name, value)
    return values if set(values) == {*ordered, *(p.arg for p in parameters.kwonlyargs)} else None


def inlined_function(program: Program, definition: Statement) -> Optional[List[Edit]]:
    """Puts a function's body before its only call."""
    function, source, body = definition.node, definition.source, definition.blocks["body"]
    variable, scope = definition.binds[0], program.scope_of[definition.node]
    if function.decorator_list or not body or len(variable.reads) != 1 or len(variable.binders) != 1:
        return None
    name, caller = variable.reads[0]
    call = next((n for n in caller.nodes if isinstance(n, ast.Call) and n.func is name), None)
    delayed = [n for n in caller.nodes if isinstance(n, (ast.Lambda, *COMPREHENSIONS))]
    if not call or not program.is_free(caller) or definition in caller.ancestors() or caller.is_elif:
        return None
    values = bound_arguments(function, call)
    last = body[-1] if isinstance(body[-1].node, ast.Return) else None
    own = [n for s in definition.tree() if s.scope is scope and s is not last for n in s.nodes]
    leaves = any(isinstance(node, (ast.Return, ast.Yield, ast.YieldFrom, ast.Nonlocal)) for node in own)
    if values is None or leaves or any(call in ast.walk(node) for node in delayed):
        return None

    edits: List[Edit] = []
    assignments = {}
    for local in scope.variables.values():
        value, new = values.get(local.name), local.name
        is_alias = isinstance(value, ast.Name) and scope.variables.get(value.id, local) is local
        if value and is_alias and len(local.binders) == 1:
            edits += program.renaming(source, local, value.id)
            continue
        if caller.scope.find(new) and not local.imported:
            new = program.unused_name(new)
            edits += program.renaming(source, local, new)
        if value:
            assignments[local.name] = caller.indent + new + " = " + source.code(value) + "\n"
    if caller.scope is source.scope:
        edits += [(s.start, s.end, "") for s in body if isinstance(s.node, ast.Global)]
    block = edited(source.text, edits, body[0].start, last.start if last else body[-1].end)
    text = "".join(assignments.get(parameter, "") for parameter in values) + reindented(block, caller.indent)
    result = last.node.value if last else None
    is_whole = getattr(caller.node, "value", None) is call
    if is_whole and isinstance(caller.node, ast.Expr) and not result:
        text = text or caller.indent + "pass\n"
    else:
        value_text = (source.code if is_whole else source.operand)(result, edits) if result else "None"
        text += edited(source.text, [source.put(call, value_text)], caller.start, caller.end)
    return [(caller.start, caller.end, text), *removal({definition})[source]]


def inlined_functions(program: Program) -> Iterator[Change]:
    for statement in filter(program.is_free, program.statements):
        edits = inlined_function(program, statement) if isinstance(statement.node, ast.FunctionDef) else None
        if edits:
            yield ">function" + digest(statement.text), program.with_edits({statement.source: edits})


def inlined_values(program: Program) -> Iterator[Change]:
    """Replaces a name by the name or short constant that is all it ever gets. Splits `a, b = c, d`."""
    for statement in filter(program.is_free, program.statements):
        node, source = statement.node, statement.source
        targets = getattr(node, "targets", [node.target] if isinstance(node, ast.AnnAssign) else [])
        if isinstance(node, ast.Delete) or len(targets) != 1 or not node.value:
            continue
        target, value, edits = targets[0], node.value, []
        if (
            isinstance(target, ast.Tuple)
            and isinstance(value, ast.Tuple)
            and len(target.elts) == len(value.elts)
        ):
            pairs = zip(map(source.code, target.elts), map(source.code, value.elts))
            lines = [statement.indent + left + " = " + right + "\n" for left, right in pairs]
            edits = [(statement.start, statement.end, "".join(lines))]
        elif isinstance(target, ast.Name) and not isinstance(statement.scope.node, ast.ClassDef):
            variable, other = program.variable_of[target], program.variable_of.get(value)
            is_plain = len(other.binders) == 1 if other else isinstance(value, ast.Constant)
            readers_allow = all(name and program.is_free(reader) for name, reader in variable.reads)
            text = source.code(value)
            if (
                is_plain
                and len(variable.binders) == 1
                and variable.reads
                and readers_allow
                and len(text) < 30
            ):
                edits = [source.put(name, text) for name, _ in variable.reads]
                edits += removal({statement})[source]
        if edits:
            yield "~value" + statement.id, program.with_edits({source: edits})


def dissolved_class(program: Program, definition: Statement) -> Optional[List[Edit]]:
    """For a class with one object: its methods become functions, and its attributes global variables."""
    source, body, variable = definition.source, definition.blocks["body"], definition.binds[0]
    made = [n for _, s in variable.reads for n in s.nodes if isinstance(n, ast.Call)]
    calls = [call for call in made if program.variable_of.get(call.func) is variable]
    if (
        definition.parent
        or not body
        or len(calls) != 1
        or any(s.source is not source for _, s in variable.reads)
    ):
        return None
    inside = set(definition.tree())
    members = sorted(name for name, binders in program.member_binders.items() if inside & set(binders))
    used = {
        v.name for s in source.statements for v in s.uses + s.binds if v.scope.node is not definition.node
    }
    names = {m: program.unused_name(m) if m in used or hasattr(builtins, m) else m for m in members}
    names["__init__"] = program.unused_name("create")
    properties = set()
    edits: List[Edit] = []
    for member in program.scope_of[definition.node].variables.values():
        edits += program.renaming(source, member, names[member.name])
    for method in (s for s in body if isinstance(s.node, FUNCTIONS) and s.blocks["body"]):
        decorators = [source.code(decorator) for decorator in method.node.decorator_list]
        properties |= {method.node.name} if "property" in decorators else set()
        edits.append((method.start, source.line_of(method.node)[2], ""))
        receiver = re.compile(r"(?<=\()\s*(self|cls)\b\s*,?\s*").search(source.text, method.start, method.end)
        edits += [(*receiver.span(), "")] if receiver and receiver.end() < method.header_end else []
        stored = [n for n in ast.walk(method.node) if isinstance(n, ast.Attribute) and n.attr in names]
        assigned = sorted({names[n.attr] for n in stored if isinstance(n.ctx, ast.Store)})
        first = method.blocks["body"][0]
        edits += [(first.start, first.start, first.indent + "global " + name + "\n") for name in assigned]
    for node in (n for s in source.statements if program.is_free(s) for n in s.nodes):
        if isinstance(node, ast.Attribute) and node.attr in members and not program.dotted(node):
            edits.append(source.put(node, names[node.attr] + "()" * (node.attr in properties)))
    fields = [s.node.target.id for s in body if isinstance(s.node, ast.AnnAssign)]  # type: ignore[union-attr]
    given: List[Any] = [
        *zip(fields, calls[0].args),
        *((k.arg, k.value) for k in calls[0].keywords if k.arg in fields),
    ]
    maker = next(s for _, s in variable.reads if calls[0] in s.nodes)
    lines = ["global " + names[field] for field, _ in given if maker.scope.parent]
    lines += [names[field] + " = " + source.code(value) for field, value in given]
    if "__init__" in members:
        lines = [source.code(calls[0], [source.put(calls[0].func, names["__init__"])])]
    text = "".join(maker.indent + line + "\n" for line in lines)
    edits += [(maker.start, maker.start, text), source.put(calls[0], "None")]
    annotations = [getattr(n, "annotation", None) for s in source.statements for n in s.nodes]
    edits += [source.put(n, "object") for n, _ in variable.reads if n in annotations]
    functions = reindented(edited(source.text, edits, body[0].start, definition.end), "")
    outside = [edit for edit in edits if not definition.start <= edit[0] < definition.end]
    return [(definition.start, definition.end, functions), *outside]


def dissolved_classes(program: Program) -> Iterator[Change]:
    for statement in filter(program.is_free, program.statements):
        edits = dissolved_class(program, statement) if isinstance(statement.node, ast.ClassDef) else None
        if edits:
            yield ">class" + digest(statement.text), program.with_edits({statement.source: edits})
