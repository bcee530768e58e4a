"""Proposes smaller versions of a script and its local modules, for `reduce`. It runs none of them.

Standard input is a JSON list: how many candidates to make, the keys of the rejected ones (one a line), and
then the name and text of each file, the script first. Each candidate is the one to try if all before it are
rejected. It is printed as fields that end in NUL: its key, its number of files, and their names and texts.

A key begins with "-" for a deletion, ">" for an edit that moves code into another function, and else "~".
A statement that is marked `# crashbisect: keep` is in every candidate, with all that it needs.

Edits are made to the text, so that what remains reads as its author wrote it. Those within a line need the
end positions that syntax trees have from Python 3.8. It is one file because it runs with `python -c`.
"""

import ast
import builtins
import hashlib
import io
import itertools
import json
import posixpath
import re
import sys
import tokenize
import warnings
from typing import Any, Callable, Dict, Iterable, Iterator, List, Optional, Set, Tuple

Files = Dict[str, str]
Edit = Tuple[int, int, str]  # replaces text[start:end]
Change = Tuple[str, Files]  # a key, and the files after the change
Node = Any  # the classes of `ast` differ between Python releases

KEEP_MARK = re.compile(r"#\s*crashbisect:\s*keep\b")
HAS_END_POSITIONS = "end_col_offset" in ast.expr._attributes
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
CLAUSE_WORDS = ("else", "except", "finally")
BLOCK_WORDS = (*CLAUSE_WORDS, "if", "elif", "for", "while", "try", "with", "def", "class", "async", "case")


# Text


def tokens_of(text: str) -> List[tokenize.TokenInfo]:
    return list(tokenize.generate_tokens(io.StringIO(text).readline))


def lines_of(text: str) -> List[str]:
    """Unlike splitlines, it splits only where Python's parser does."""
    return io.StringIO(text).readlines()


def logical_lines(text: str) -> Iterator[List[tokenize.TokenInfo]]:
    """The tokens of each logical line, with the comments that come before it."""
    line = []
    for token in tokens_of(text):
        if token.type not in (tokenize.NL, tokenize.INDENT, tokenize.DEDENT):
            line.append(token)
        if token.type == tokenize.NEWLINE:
            yield line
            line = []


def rows_inside_strings(text: str) -> Set[int]:
    return {row for token in tokens_of(text) for row in range(token.start[0] + 1, token.end[0] + 1)}


def edited(text: str, edits: Iterable[Edit], start: int = 0, end: Optional[int] = None) -> str:
    """text[start:end] with the edits inside it. One that overlaps an earlier one is left out."""
    end = len(text) if end is None else end
    pieces = []
    for first, last, replacement in sorted(edits, key=lambda edit: (edit[0], edit[1] > edit[0], -edit[1])):
        if start <= first and last <= end:
            pieces += [text[start:first], replacement]
            start = last
    return "".join(pieces) + text[start:end]


def indent_of(text: str) -> str:
    return text[: len(text) - len(text.lstrip(" \t"))]


def reindented(block: str, indent: str) -> str:
    old, untouched = indent_of(block), rows_inside_strings(block)
    return "".join(
        indent + line[len(old) :] if line.startswith(old) and row not in untouched else line
        for row, line in enumerate(lines_of(block), 1)
    )


def tidied(text: str) -> str:
    """Without blank lines, comments and semicolons. A shebang stays, and so do the lines that have a mark."""
    text += "" if text.endswith("\n") else "\n"
    starts = [0, *itertools.accumulate(map(len, lines_of(text)))]
    edits: List[Edit] = []
    for line in logical_lines(text):
        first = next((token for token in line if token.type != tokenize.COMMENT), line[0])
        marked = any(token.type == tokenize.COMMENT and KEEP_MARK.search(token.string) for token in line)
        for token, following in zip(line, line[1:]):
            start = starts[token.start[0] - 1] + token.start[1]
            if token.type == tokenize.COMMENT:
                if not KEEP_MARK.search(token.string) and not (start == 0 and text.startswith("#!")):
                    space = token.start[1] - len(text[start - token.start[1] : start].rstrip())
                    edits.append((start - space, start + len(token.string), ""))
            elif token[:2] == (tokenize.OP, ";") and not marked and first.string not in BLOCK_WORDS:
                end = starts[following.start[0] - 1] + following.start[1]
                if following.type != tokenize.COMMENT:
                    edits.append((start, end, "\n" + indent_of(first.line)))
    text = edited(text, edits)
    untouched = rows_inside_strings(text)
    return "".join(line for row, line in enumerate(lines_of(text), 1) if line.strip() or row in untouched)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


# Statements, and the names that tie them together


class Scope:
    def __init__(self, node: Node, parent: "Optional[Scope]") -> None:
        self.node = node
        self.parent = parent
        self.module: Scope = parent.module if parent else self
        self.variables: Dict[str, Variable] = {}
        self.declared: Dict[str, Scope] = {}  # where to look for a name that is global or nonlocal

    def variable(self, name: str) -> "Variable":
        """The variable that an assignment here binds."""
        if name in self.declared:
            outer = self.declared[name]
            return outer.find(name) or outer.variable(name)
        return self.variables.setdefault(name, Variable(name, self))

    def find(self, name: str) -> "Optional[Variable]":
        if name in self.declared:
            return self.declared[name].find(name)
        outer = self.parent
        while outer and isinstance(outer.node, ast.ClassDef):
            outer = outer.parent
        return self.variables.get(name) or (outer.find(name) if outer else None)


class Variable:
    def __init__(self, name: str, scope: Scope) -> None:
        self.name = name
        self.scope = scope
        self.binders: List[Statement] = []
        self.writes: List[Node] = []
        self.reads: List[Tuple[Node, Statement]] = []
        self.imported = ""  # the dotted name of what an import binds to it


class Statement:
    """Whole lines of a file. Statements that share a line, as in `if x: y`, are one."""

    def __init__(self, source: "Source", node: Node, parent: "Optional[Statement]") -> None:
        self.source = source
        self.node = node
        self.parent = parent
        self.start = source.line_of([*getattr(node, "decorator_list", []), node][0])[0]
        self.header_end = source.line_of(node)[1]
        self.end = max(source.line_of(n)[1] for n in ast.walk(node) if isinstance(n, ast.stmt))
        self.blocks: Dict[str, List[Statement]] = {}
        self.nodes: List[Node] = []  # all but those of the statements in its blocks
        self.scope = source.scope
        self.binds: List[Variable] = []
        self.uses: List[Variable] = []
        self.members: List[str] = []  # the attributes that it reads, except those of imported things
        self.id = ""

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def header(self) -> str:
        return self.source.text[self.start : self.header_end]

    @property
    def indent(self) -> str:
        return indent_of(self.source.text[self.source.line_of(self.node)[2] : self.end])

    @property
    def is_elif(self) -> bool:
        return self.source.line_of(self.node)[3] == "elif"

    def tree(self) -> "Iterator[Statement]":
        yield self
        for child in itertools.chain(*self.blocks.values()):
            yield from child.tree()

    def ancestors(self) -> "List[Statement]":
        return [self.parent, *self.parent.ancestors()] if self.parent else []


class Source:
    """One file."""

    def __init__(self, name: str, text: str, module: str) -> None:
        self.name, self.text, self.module = name, text, module
        self.lines = lines_of(text)
        self.starts = [0, *itertools.accumulate(map(len, self.lines))]
        # For each row: its logical line's start (with a mark above it), end, first code and first word.
        self.logical: Dict[int, Tuple[int, int, int, str]] = {}
        self.marks: List[int] = []
        for line in logical_lines(text):
            first = next((token for token in line if token.type != tokenize.COMMENT), line[0])
            start = next(token for token in line if not token.string.startswith("#!"))
            rows = range(start.start[0], line[-1].start[0] + 1)
            place = (self.starts[rows[0] - 1], self.starts[rows[-1]], self.starts[first.start[0] - 1])
            self.logical.update(dict.fromkeys(rows, (*place, first.string)))
            if any(token.type == tokenize.COMMENT and KEEP_MARK.search(token.string) for token in line):
                self.marks.append(place[2])
        self.scope = Scope(ast.parse(text, name), None)
        self.statement_of: Dict[Node, Statement] = {}
        self.body = self.block(self.scope.node.body, None)
        self.statements = [statement for top in self.body for statement in top.tree()]

    def line_of(self, node: Node) -> Tuple[int, int, int, str]:
        # Before 3.8, a decorated definition has the line of its first decorator.
        row: int = node.lineno
        while isinstance(node, DEFINITIONS) and self.logical[row][3] == "@":
            row += 1
        return self.logical[row]

    def block(self, nodes: List[Node], parent: Optional[Statement]) -> List[Statement]:
        block: List[Statement] = []
        for node in nodes:
            start, _, _, word = self.line_of(node)
            if parent and (start < parent.header_end or word in CLAUSE_WORDS):
                break
            if not block or start >= block[-1].end:
                block.append(Statement(self, node, parent))
            self.statement_of[node] = block[-1]
            bodies = [(field, getattr(node, field, [])) for field in ("body", "orelse", "finalbody")]
            bodies[1:1] = [(str(n), clause.body) for n, clause in enumerate(getattr(node, "handlers", []))]
            for field, body in bodies:
                block[-1].blocks[field] = self.block(body, block[-1])
        return block

    def span(self, node: Node) -> Tuple[int, int]:
        def offset(row: int, column: int) -> int:
            return self.starts[row - 1] + len(self.lines[row - 1].encode()[:column].decode(errors="ignore"))

        return offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)

    def code(self, node: Node, edits: Iterable[Edit] = ()) -> str:
        """An expression's text, which can stand alone."""
        text = edited(self.text, edits, *self.span(node))
        try:
            ast.parse(text, mode="eval")
        except SyntaxError:
            return "(" + text + ")"
        return text

    def operand(self, node: Node, edits: Iterable[Edit] = ()) -> str:
        """An expression's text, which can stand inside any other."""
        tight = (ast.Name, ast.Call, ast.Attribute, ast.Subscript, ast.Constant, ast.List, ast.Dict)
        text = self.code(node, edits)
        return text if isinstance(node, tight) else "(" + text + ")"

    def put(self, node: Node, text: str) -> Edit:
        return (*self.span(node), text)

    def absolute(self, node: Node) -> str:
        """The module that a `from` import names."""
        parts = [*self.module.split("."), *(["__init__"] if self.name.endswith("__init__.py") else [])]
        return ".".join((parts[: -node.level] if node.level else []) + ([node.module] if node.module else []))


class Program:
    """The script, and the local modules that it still imports."""

    def __init__(self, files: Files) -> None:
        self.script = next(iter(files))
        folder = posixpath.join(posixpath.dirname(self.script), "")
        self.file_of: Dict[str, str] = {}
        for name in list(files)[1:]:
            path = name[len(folder) :] if name.startswith(folder) else name
            self.file_of[re.sub(r"(/__init__)?\.py$", "", path).replace("/", ".")] = name
        self.sources: Dict[str, Source] = {}  # by module; each comes after those that it imports
        self.importers: Dict[str, List[Statement]] = {}
        self.main = self.load(self.script[:-3].replace("/", "."), self.script, files)
        self.files = {source.name: source.text for source in [self.main, *self.sources.values()]}
        self.statements = [s for source in self.sources.values() for s in source.statements]
        self.variable_of: Dict[Node, Variable] = {}
        self.scope_of: Dict[Node, Scope] = {}
        self.member_binders: Dict[str, List[Statement]] = {}
        self.unbound: Set[str] = set()
        reads: List[Tuple[Node, Scope, Statement]] = []
        for source in self.sources.values():
            for node in source.scope.node.body:
                self.visit(node, source.scope, source.body[0], reads)
        for node, scope, statement in reads:
            self.read(node, scope, statement)
        seen: Dict[str, int] = {}
        for statement in self.statements:
            self.link(statement)
            header = " ".join(statement.header.split())
            seen[header] = seen.get(header, 0) + 1
            statement.id = digest(header + str(seen[header]))
        self.marked = [s for s in self.statements if self.is_marked(s)]
        self.kept = KeptStatements(self)
        for source in self.sources.values():
            for name, variable in source.scope.variables.items():
                if variable.reads and all(map(self.never_runs, variable.binders)):
                    self.unbound.add(name)

    def load(self, module: str, name: str, files: Files) -> Source:
        source = Source(name, files[name], module)
        for statement in source.statements:
            own = ast.walk(statement.node) if not any(statement.blocks.values()) else [statement.node]
            for imported in (m for node in own for m in self.local_imports(source, node)):
                is_new = imported not in self.importers and imported != module
                self.importers.setdefault(imported, []).append(statement)
                if is_new:
                    self.load(imported, self.file_of[imported], files)
        self.sources[module] = source
        return source

    def local_imports(self, source: Source, node: Node) -> List[str]:
        if not isinstance(node, IMPORTS):
            return []
        prefix = source.absolute(node) + "." if isinstance(node, ast.ImportFrom) else ""
        paths = [(prefix + alias.name).lstrip(".").split(".") for alias in node.names]
        modules = [".".join(path[: n + 1]) for path in paths for n in range(len(path))]
        return [module for module in modules if module in self.file_of]

    def visit(self, node: Node, scope: Scope, statement: Statement, reads: List[Any]) -> None:
        if node in statement.source.statement_of:
            statement = statement.source.statement_of[node]
            statement.scope = scope
        statement.nodes.append(node)
        inner, outside = scope, []
        if isinstance(node, (*DEFINITIONS, *COMPREHENSIONS, ast.Lambda)):
            inner = self.scope_of[node] = Scope(node, scope)
            outside = [c for c in ast.iter_child_nodes(node) if not isinstance(c, ast.stmt)]
            if isinstance(node, (*COMPREHENSIONS, ast.Lambda)):
                outside = [node.args] if isinstance(node, ast.Lambda) else []
            if isinstance(node, (*FUNCTIONS, ast.Lambda)):
                for argument in ast.iter_child_nodes(node.args):
                    if isinstance(argument, ast.arg):
                        inner.variable(argument.arg).binders.append(statement)
        if isinstance(node, COMPREHENSIONS):
            # Its first iterable is evaluated outside it, which matters in a class.
            self.scope_of[node.generators[0].iter, "outside"] = scope
        if isinstance(node, (ast.Global, ast.Nonlocal)) and scope.parent:
            outer = scope.module if isinstance(node, ast.Global) else scope.parent
            scope.declared.update(dict.fromkeys(node.names, outer))
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            reads.append((node, scope, statement))
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            reads.append((node.target, scope, statement))
        self.bind(node, scope, statement)
        for child in ast.iter_child_nodes(node):
            place = self.scope_of.get((child, "outside"), scope if child in outside else inner)
            is_walrus_target = type(node).__name__ == "NamedExpr" and child is node.target
            while is_walrus_target and place.parent and isinstance(place.node, COMPREHENSIONS):
                place = place.parent
            self.visit(child, place, statement, reads)

    def bind(self, node: Node, scope: Scope, statement: Statement) -> None:
        bound: List[Tuple[str, str]] = []
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            bound = [(node.id, "")]
            self.variable_of[node] = scope.variable(node.id)
            self.variable_of[node].writes.append(node)
        elif isinstance(node, ast.Import):
            tops = [(alias, alias.name.partition(".")[0]) for alias in node.names]
            bound = [(alias.asname, alias.name) if alias.asname else (top, top) for alias, top in tops]
        elif isinstance(node, ast.ImportFrom):
            module = statement.source.absolute(node)
            bound = [(a.asname or a.name, (module + "." + a.name).lstrip(".")) for a in node.names]
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            if getattr(node.value, "id", "") == "self":
                self.member_binders.setdefault(node.attr, []).append(statement)
        elif not isinstance(node, ast.alias):
            # Definitions, `except ... as`, patterns and type parameters.
            names = [getattr(node, field, None) for field in ("name", "rest")]
            bound = [(name, "") for name in names if isinstance(name, str)]
        for name, imported in bound:
            variable = scope.variable(name)
            variable.binders.append(statement)
            variable.imported = imported or variable.imported
            statement.binds.append(variable)
            if isinstance(scope.node, ast.ClassDef):
                self.member_binders.setdefault(name, []).append(statement)

    def read(self, node: Node, scope: Scope, statement: Statement) -> None:
        variable = scope.find(node.id)
        if variable:
            self.variable_of[node] = variable
            variable.reads.append((node, statement))
            statement.uses.append(variable)
        elif not hasattr(builtins, node.id) and not node.id.startswith("__"):
            star = scope.find("*")
            if not star:
                self.unbound.add(node.id)
                return
            local = [v for s in self.sources.values() for v in [s.scope.find(node.id)] if v]
            statement.uses += [star, *local]

    def dotted(self, node: Node) -> str:
        """The full name of an imported thing, such as "os.path.join"; empty for any other expression."""
        if isinstance(node, ast.Attribute):
            return self.dotted(node.value) and self.dotted(node.value) + "." + node.attr
        return self.variable_of[node].imported if node in self.variable_of else ""

    def exported(self, dotted: str) -> Optional[Variable]:
        """The variable of a local module that has this full name."""
        module, _, name = dotted.rpartition(".")
        if module not in self.sources or dotted in self.sources:
            return None
        scope = self.sources[module].scope
        variable = scope.find(name) or scope.find("*")
        if not variable and name != "*" and not name.startswith("__"):
            self.unbound.add(name)
        return variable

    def link(self, statement: Statement) -> None:
        """Notes what a statement takes from local modules and classes."""
        attributes = [node for node in statement.nodes if isinstance(node, ast.Attribute)]
        reads = [node for node in attributes if isinstance(node.ctx, ast.Load)]
        names = [self.dotted(node) for node in reads]
        if isinstance(statement.node, ast.ImportFrom):
            names += [variable.imported for variable in statement.binds]
        for variable in filter(None, map(self.exported, names)):
            variable.reads.append((None, statement))
            statement.uses.append(variable)
        statement.members = [node.attr for node in reads if not self.dotted(node)]

    @staticmethod
    def is_marked(statement: Statement) -> bool:
        children = list(itertools.chain(*statement.blocks.values()))
        return any(
            statement.start <= mark < statement.end and not any(c.start <= mark < c.end for c in children)
            for mark in statement.source.marks
        )

    @staticmethod
    def never_runs(statement: Statement) -> bool:
        """Whether it is in a plain function that nothing refers to."""
        return any(
            isinstance(outer.node, FUNCTIONS)
            and not (outer.node.decorator_list or outer.binds[0].reads)
            and not isinstance(outer.scope.node, ast.ClassDef)
            for outer in statement.ancestors()
        )

    def is_free(self, statement: Statement) -> bool:
        return statement not in self.kept.statements

    def kept_texts(self) -> List[str]:
        return [reindented(statement.text, "") for statement in self.marked]

    def with_edits(self, edits: Dict[Source, List[Edit]]) -> Files:
        return {**self.files, **{source.name: edited(source.text, edits[source]) for source in edits}}

    def unused_name(self, name: str, taken: Iterable[str] = ()) -> str:
        text = " ".join([*self.files.values(), *taken])
        names = (name + "_" + str(number) for number in itertools.count(2))
        return next(new for new in names if not re.search(r"\b" + new + r"\b", text))

    def renaming(self, source: Source, variable: Variable, name: str) -> List[Edit]:
        nodes = variable.writes + [node for node, _ in variable.reads if node]
        edits = [source.put(node, name) for node in nodes]
        for statement in source.statements:
            declares = isinstance(statement.node, ast.Global) and variable.scope is source.scope
            if declares or (variable in statement.binds and isinstance(statement.node, DEFINITIONS)):
                start = source.line_of(statement.node)[2]
                match = re.compile(r"\b" + variable.name + r"\b").search(source.text, start, statement.end)
                edits += [(*match.span(), name)] if match else []
        return edits


class KeptStatements:
    """The marked statements, what they need, the blocks around them and the calls that lead to them.

    No edit may touch one of these. In a block that is kept only for its header, the rest may change.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self.statements: Set[Statement] = set()
        self.seen: Set[Tuple[Statement, bool, Optional[Statement]]] = set()
        self.changers: Dict[Variable, List[Statement]] = {}
        for statement in program.statements if program.marked else []:
            for variable in self.changed_by(statement):
                self.changers.setdefault(variable, []).append(statement)
        for statement in program.marked:
            self.hold(statement, whole=True)
            self.hold_callers(statement)

    def changed_by(self, statement: Statement) -> List[Variable]:
        """The variables whose object it may change: `x` in `x.update()`, `x[k] = v` and `fill(x)`."""
        variable_of = self.program.variable_of
        roots = [n for n in statement.nodes if isinstance(getattr(n, "ctx", None), (ast.Store, ast.Del))]
        if isinstance(statement.node, ast.Expr) and isinstance(statement.node.value, ast.Call):
            call = statement.node.value
            roots += [call.func] if isinstance(call.func, ast.Attribute) else []
            roots += call.args if call.func in variable_of else []
        found = []
        for node in roots:
            while isinstance(node, (ast.Attribute, ast.Subscript)):
                node = node.value
            found += [variable_of[node]] if node in variable_of else []
        return [v for v in found if not v.imported or self.program.exported(v.imported)]

    def hold_callers(self, definition: Statement) -> None:
        if not isinstance(definition.node, DEFINITIONS):
            return
        callers = [s for s in self.program.statements if definition.node.name in s.members]
        variables = list(definition.binds)
        for variable in variables:
            callers += [reader for _, reader in variable.reads]
            aliases = [v for _, s in variable.reads if isinstance(s.node, IMPORTS) for v in s.binds]
            variables += [alias for alias in aliases if alias not in variables]
        for caller in callers:
            self.hold(caller, whole=False, callee=definition)

    def hold(self, statement: Statement, whole: bool, callee: Optional[Statement] = None) -> None:
        """`callee` is a definition that the statement is kept for calling, and of which it needs no more."""
        if (statement, whole, callee) in self.seen:
            return
        self.seen.add((statement, whole, callee))
        self.statements.add(statement)
        needed = [
            s for variable in statement.uses for s in variable.binders + self.changers.get(variable, [])
        ]
        needed += [s for name in statement.members for s in self.program.member_binders.get(name, [])]
        needed += self.program.importers.get(statement.source.module, [])
        ancestors = statement.ancestors()
        for other in needed:
            # Of a loop, a `with` or the function whose parameter it uses, it needs only the header.
            is_definition = isinstance(other.node, DEFINITIONS) and other not in (callee, *ancestors)
            self.hold(other, is_definition, callee if isinstance(other.node, IMPORTS) else None)
        for child in itertools.chain(*statement.blocks.values()) if whole else []:
            self.hold(child, whole=True)
        if statement.parent and (statement.parent, True, None) not in self.seen:
            self.hold(statement.parent, whole=False)
            self.hold_callers(statement.parent)


# Deleting statements


def removal(gone: Set[Statement]) -> Dict[Source, List[Edit]]:
    edits: Dict[Source, List[Edit]] = {}
    for statement in gone:
        if statement.parent in gone:
            continue
        source, start, filler = statement.source, statement.start, ""
        for field, block in statement.parent.blocks.items() if statement.parent else []:
            if block and statement is block[0] and gone.issuperset(block) and not statement.is_elif:
                if field == "orelse":
                    start = max(line[0] for line in source.logical.values() if line[1] <= statement.start)
                else:
                    filler = statement.indent + "pass\n"
        edits.setdefault(source, []).append((start, statement.end, filler))
    return edits


class Deletions:
    """Finds the statements that the crash needs, by halving the sets whose deletion has failed."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.free = [s for s in program.statements if program.is_free(s) and not self.is_filler(s)]
        # For each statement: those that depend on it, each with all the statements that could serve it.
        self.by_name: Dict[Statement, List[Tuple[Statement, Set[Statement]]]] = {}
        self.by_member: Dict[Statement, List[Tuple[Statement, Set[Statement]]]] = {}
        for user in program.statements:
            needs = [(self.by_name, self.providers(user, variable)) for variable in set(user.uses)]
            needs += [(self.by_member, set(program.member_binders.get(m, [])) - {user}) for m in user.members]
            for index, providers in needs:
                for provider in providers:
                    index.setdefault(provider, []).append((user, providers))
        self.reach = {s: {gone.id for gone in self.closure([s], True)} for s in self.free}

    @staticmethod
    def is_filler(statement: Statement) -> bool:
        blocks = statement.parent.blocks.items() if statement.parent else []
        alone = any(block == [statement] and field != "orelse" for field, block in blocks)
        return alone and isinstance(statement.node, ast.Pass)

    @staticmethod
    def providers(user: Statement, variable: Variable) -> Set[Statement]:
        binders = {s for s in variable.binders if s is not user}
        if variable.scope is not user.scope and user in variable.binders:
            return set()  # of a comprehension or a lambda
        # A later assignment serves only in a loop, or from another function.
        earlier = {s for s in binders if s.scope is not user.scope or s.start < user.start}
        return earlier or binders

    def closure(self, chosen: Iterable[Statement], with_members: bool) -> Set[Statement]:
        """These, and all that would then lack a name. An attribute's definition is only a guess."""
        gone: Set[Statement] = set()
        pending = list(chosen)
        while pending:
            for statement in pending.pop().tree():
                if statement in gone:
                    continue
                gone.add(statement)
                users = self.by_name.get(statement, []) + self.by_member.get(statement, []) * with_members
                pending += [user for user, providers in users if user not in gone and providers <= gone]
        return gone

    def suspects(self, undecided: List[Statement], failed: List[Set[str]]) -> List[Statement]:
        """The outermost statements of the smallest set that is known to hold a needed one.

        With no such set, those that are tied to the needed ones, since the next is most likely among them.
        """
        unknown = set(undecided)
        roots = [statement for statement in undecided if statement.parent not in unknown]
        ids = {statement.id for statement in undecided}
        smallest = min((f for f in failed if f <= ids), key=len, default=set())
        tied = [
            statement
            for statement in roots
            if statement.parent
            or any(not v.imported and not unknown.intersection(v.binders) for v in statement.uses)
        ]
        return [s for s in roots if s.id in smallest] or tied or roots

    def candidates(self, rejected: Set[str]) -> Iterator[Change]:
        live = {statement.id for statement in self.program.statements}
        failed = [set(key[1:].split()) & live for key in sorted(rejected) if key.startswith("-")]
        # After "-@" comes a line of the crash's stack, which is needed unless another line reads the same.
        for line in (key[2:] for key in sorted(rejected) if key.startswith("-@")):
            ids = {s.id for s in self.free if line in map(str.strip, lines_of(s.header))}
            failed += [ids] if len(ids) == 1 else []
        failed = [ids for ids in failed if ids]
        failed += [{s.id} for s in self.program.statements if not self.program.is_free(s)]

        def is_doomed(ids: Set[str]) -> bool:
            return any(other <= ids for other in failed)

        def change(gone: Set[Statement]) -> Iterator[Change]:
            ids = {statement.id for statement in gone}
            if not is_doomed(ids):
                yield "-" + " ".join(sorted(ids)), self.program.with_edits(removal(gone))
                failed.append(ids)

        # In the last passes few statements are left, and the key "-" asks for one at a time.
        while "-" not in rejected:
            undecided = [s for s in self.free if not is_doomed(self.reach[s])]
            if not undecided:
                break
            chunk = self.suspects(undecided, failed)
            while is_doomed({s.id for s in self.closure(chunk, True)}):
                chunk = chunk[len(chunk) // 2 :]
            yield from change(self.closure(chunk, True))
        for statement in reversed(self.free):
            yield from change(self.closure([statement], False))


# Edits that should leave the behaviour as it is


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


# Edits that change the behaviour


def unwrapped_blocks(program: Program) -> Iterator[Change]:
    for statement in filter(program.is_free, program.statements):
        node, source, indent = statement.node, statement.source, statement.indent
        first = ""
        if HAS_END_POSITIONS and any(variable.reads for variable in statement.binds):
            if isinstance(node, ast.For):
                first = f"{indent}{source.code(node.target)} = next(iter({source.code(node.iter)}))\n"
            for item in (item for item in getattr(node, "items", []) if item.optional_vars):
                first += f"{indent}{source.code(item.optional_vars)} = {source.code(item.context_expr)}\n"
        for field, block in statement.blocks.items() if not isinstance(node, DEFINITIONS) else []:
            if not block or not (field == "body" or isinstance(node, ast.If)):
                continue
            text = source.text[block[0].start : block[-1].end]
            if block[0].is_elif:
                text = text if statement.is_elif else text.replace("elif", "if", 1)
            elif statement.is_elif:
                text = indent + "else:\n" + text
            else:
                text = first + reindented(text, indent)
            edit = (statement.start, statement.end, text)
            yield "~unwrap" + digest(field + statement.text), program.with_edits({source: [edit]})


def without_items(source: Source, items: List[Tuple[Node, Node]], keep: List[int]) -> Edit:
    """Keeps some of the items, each given by its first and last node, of a list that has commas."""
    spans = [(source.span(first)[0], source.span(last)[1]) for first, last in items]
    return spans[0][0], spans[-1][1], ", ".join(source.text[slice(*spans[index])] for index in keep)


def simpler_expressions(program: Program, source: Source, node: Node) -> Iterator[Edit]:
    if isinstance(node, ast.Call):
        # Before 3.9 a keyword has no position, so the call is written anew.
        words = [
            source.code(a) if not isinstance(a, ast.Starred) else "*" + source.code(a.value)
            for a in node.args
        ]
        words += [(k.arg + "=" if k.arg else "**") + source.code(k.value) for k in node.keywords]
        for index in range(len(words) - 1, max(len(node.args) - 2, 0) if node.args else -1, -1):
            rest = ", ".join(words[:index] + words[index + 1 :])
            yield source.put(node, source.operand(node.func) + "(" + rest + ")")
    elif isinstance(node, (ast.List, ast.Set, ast.Dict)):
        items = [*zip(node.keys, node.values)] if isinstance(node, ast.Dict) else [*zip(node.elts, node.elts)]
        places, half = list(range(len(items))), len(items) // 2
        if half and all(first for first, _ in items):
            singles = [places[:n] + places[n + 1 :] for n in places if isinstance(node, ast.Dict)]
            for keep in [places[:half], places[half:], *singles]:
                yield without_items(source, items, keep)
    elif isinstance(node, ast.IfExp):
        yield from (source.put(node, source.operand(branch)) for branch in (node.body, node.orelse))
    elif isinstance(node, (ast.BoolOp, ast.BinOp)):
        operands = node.values if isinstance(node, ast.BoolOp) else [node.left, node.right]
        for operand in operands:
            # It pays only where that frees a variable.
            if any(n in program.variable_of for o in operands if o is not operand for n in ast.walk(o)):
                yield source.put(node, source.operand(operand))


def outermost_calls(node: Node) -> Iterator[Node]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Call):
            yield child
        elif not isinstance(child, (ast.Lambda, *COMPREHENSIONS)):
            yield from outermost_calls(child)


def simpler_statement(program: Program, statement: Statement) -> Iterator[Edit]:
    node, source = statement.node, statement.source

    def instead(text: str) -> Edit:
        return statement.start, statement.end, statement.indent + text + "\n"

    if isinstance(node, IMPORTS):
        used = [alias for alias, variable in zip(node.names, statement.binds) if variable.reads]
        if used and len(used) < len(node.names):
            yield instead(import_text(node, used))
        return
    is_unread = not any(variable.reads for variable in statement.binds)
    if is_unread and isinstance(node, (ast.Expr, ast.Assign, ast.Return, ast.Assert)):
        calls = list(outermost_calls(node.value if isinstance(node, ast.Expr) else node))
        yield from (instead(source.code(call)) for call in calls)
    for decorator in getattr(node, "decorator_list", []):
        yield (*source.line_of(decorator)[:2], "")
    for inner in statement.nodes:
        # An annotation keeps its imports alive.
        if isinstance(inner, ast.arg) and inner.annotation:
            yield source.put(inner, inner.arg)
        if isinstance(inner, FUNCTIONS) and inner.returns:
            start, end = source.span(inner.returns)
            yield len(source.text[: source.text.rfind("->", 0, start)].rstrip()), end, ""
        if (
            isinstance(inner, ast.AnnAssign)
            and inner.value
            and not isinstance(statement.scope.node, ast.ClassDef)
        ):
            yield instead(source.code(inner.target) + " = " + source.code(inner.value))
        yield from simpler_expressions(program, source, inner)


def lower_numbers(program: Program, statement: Statement) -> Iterator[Edit]:
    """Small numbers cost nothing, and tend to be indexes or modes."""
    for node in statement.nodes:
        value = getattr(node, "value", None)
        if isinstance(node, ast.Constant) and type(value) is int and value >= 10:
            yield from (statement.source.put(node, str(value // by)) for by in (100, 4) if value >= by)


def edits_within_statements(
    program: Program, edits_of: Callable[[Program, Statement], Iterator[Edit]]
) -> Iterator[Change]:
    for statement in filter(program.is_free, reversed(program.statements)):
        source = statement.source
        for edit in edits_of(program, statement):
            # The key outlives changes to the rest of the statement.
            key = digest(" ".join(source.text[edit[0] : edit[1]].split()) + "\0" + edit[2].strip())
            yield "~edit" + key, program.with_edits({source: [edit]})


# Choosing


def import_text(node: Node, aliases: List[Node]) -> str:
    names = ", ".join(alias.name + (" as " + alias.asname if alias.asname else "") for alias in aliases)
    module = (
        "from " + "." * node.level + (node.module or "") + " " if isinstance(node, ast.ImportFrom) else ""
    )
    return module + "import " + names


def normalized(files: Files) -> Program:
    """Tidies the files, and gives each name that comes from a local module an import of its own."""
    program = Program({name: tidied(text) for name, text in files.items()})
    edits: Dict[Source, List[Edit]] = {}
    for statement in program.statements:
        node, source = statement.node, statement.source
        if program.local_imports(source, node) and len(node.names) > 1 and statement not in program.marked:
            lines = [statement.indent + import_text(node, [alias]) + "\n" for alias in node.names]
            edits.setdefault(source, []).append((statement.start, statement.end, "".join(lines)))
    return Program(program.with_edits(edits)) if edits else program


def checked(program: Program, files: Files) -> Optional[Program]:
    """The changed program, unless it is sure to fail or has lost something that was marked."""
    try:
        for name, text in files.items():
            compile(text, name, "exec", dont_inherit=True)
        new = Program(files)
    except (SyntaxError, ValueError):
        return None
    sound = new.unbound <= program.unbound and new.kept_texts() == program.kept_texts()
    return new if sound and new.files != program.files else None


def inlinings(program: Program) -> Iterator[Change]:
    for changes in (inlined_modules, inlined_values, inlined_functions) if HAS_END_POSITIONS else ():
        yield from changes(program)


def all_inlined(program: Program) -> Iterator[Change]:
    """One trial is enough for edits that are all expected to be harmless."""
    steps = 0
    while steps < 100:
        new = next(filter(None, (checked(program, files) for _, files in inlinings(program))), None)
        if not new:
            break
        program, steps = new, steps + 1
    if steps > 1:
        yield ">all", program.files


def changes_of(program: Program, rejected: Set[str]) -> Iterator[Change]:
    yield from Deletions(program).candidates(rejected)
    if ">all" not in rejected:
        yield from all_inlined(program)
    yield from inlinings(program)
    yield from unwrapped_blocks(program)
    if HAS_END_POSITIONS:
        yield from dissolved_classes(program)
        yield from edits_within_statements(program, simpler_statement)
        yield from edits_within_statements(program, lower_numbers)


def candidates(files: Files, rejected: Iterable[str]) -> Iterator[Change]:
    """Each is the one to try if those before it are rejected."""
    program, keys = normalized(files), set(rejected)
    for key, changed in changes_of(program, set(keys)):
        new = checked(program, changed) if key not in keys else None
        if new:
            keys.add(key)
            yield key, new.files
    if program.files != files and "~tidy" not in keys:
        yield "~tidy", program.files


def main() -> None:
    warnings.simplefilter("ignore")
    sys.setrecursionlimit(10000)
    count, rejected, *texts = json.loads(sys.stdin.buffer.read().decode())
    files = dict(zip(texts[::2], texts[1::2]))
    for key, changed in itertools.islice(candidates(files, rejected.split("\n")), int(count)):
        fields = [key, str(len(changed)), *itertools.chain(*changed.items())]
        sys.stdout.buffer.write("".join(field + "\0" for field in fields).encode())


if __name__ == "__main__":
    main()
