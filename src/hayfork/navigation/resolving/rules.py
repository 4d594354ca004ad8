"""Each language's rules for resolving names.

A path is as `syntax.dialects.Rule` describes it. Here it may also start with `../` for the node's
parent, or end with `/+` for the next sibling, and ` & ` joins paths that all count.
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar

from hayfork.syntax.languages import language_of
from hayfork.syntax.nodes import words

_Entry = TypeVar("_Entry")
Names = frozenset[str]
Kind = Literal["type", "alias", "function", "value", "parameter", "import", "module"]
# A type stands for itself as a value does, so one set of operations evaluates both.
Operation = Literal[
    "name",
    "same",  # any of what the path leads to
    "instance",  # of that type
    "call",
    "generic",  # a type, with the arguments at the second path
    "array",  # of that type
    "tuple",
    "index",  # an element of it
    "unwrap",  # what a promise or a result holds
    "self",
    "super",
    "own",  # the node is a type, with no name
    "function",
    "literal",  # of a type that the project does not define
    "nothing",  # null
]
Form = tuple[Operation, *tuple[str, ...]]


@dataclass(frozen=True, slots=True)
class Binder:
    """A node that gives names to values. Each text is a path."""

    name: str = "name"  # to the name, or to a pattern of names
    type: str = "type"
    value: str = "value"
    step: str = ""  # from the value to what is named, as in `PATTERNS`
    kind: Kind = "value"


def _table(entries: Mapping[str, _Entry]) -> dict[str, _Entry]:
    return {key: entry for keys, entry in entries.items() for key in keys.split()}


@dataclass(frozen=True, eq=False)
class Rules:
    family: str  # the languages of one family use each other's names
    binders: Mapping[str, Binder]
    forms: Mapping[str, Form]  # by the type of node, or by that and its first character
    types: Mapping[str, str]  # the nodes with members, and the paths to their bases
    scopes: Names  # besides files, types and functions
    builtins: Names = frozenset()
    self_words: Names = frozenset({"this"})
    # Regexes. `{}` is a name.
    declares: str = ""  # a line that may define it, where no import leads to the file
    top_lead: str = ""  # on its line, what is before a name that a file offers its package
    wildcard: str = ""  # text in each import that has no word of what it imports
    private: str = ""  # the heading of a member that only nearby files can use
    narrows: str = ""  # the path from a variable that is tested to the type that it then has

    is_dynamic: bool = False  # a variable's type can change, and any count of arguments may fit
    has_implicit_self: bool = False  # a bare name may be a member
    has_namespaces: bool = False  # which do not follow from where a file is
    separates_methods: bool = False  # a field and a method may have the same name
    has_closed_library: bool = False  # a library returns the project's types only if given them

    # The library's types that hold values of the project's.
    wrappers: Names = frozenset()  # they stand for what they hold
    containers: Names = frozenset()
    # What their members give: the "same", what is "inner", an "option", "guard" or "list" of it.
    effects: Mapping[str, str] = field(default_factory=dict)
    plain: Names = frozenset({"literal"})  # modules and types that give no value of the project's
    casts: Names = frozenset()  # functions that give an instance of the type that they are given


# Nodes between a binder and its names, and the step that each takes from the value: "#" by
# position, "." by name, "each" to an element, "enter" into a context manager, "?" to anything.
PATTERNS = _table({
    """pointer_declarator reference_declarator array_declarator parenthesized_declarator
    function_declarator attributed_declarator qualified_identifier template_function pattern
    mut_pattern ref_pattern reference_pattern match_pattern or_pattern captured_pattern
    as_pattern_target assignment_pattern object_assignment_pattern pair_pattern field_pattern
    parenthesized_expression attribute member_expression""": "",
    """pattern_list tuple_pattern list_pattern array_pattern expression_list tuple
    tuple_struct_pattern structured_binding_declarator""": "#",
    "object_pattern struct_pattern": ".",
    "list_splat_pattern dictionary_splat_pattern rest_pattern slice_pattern": "?",
})  # fmt: skip
NOT_IN_PATTERNS = words("type right key condition size scope object parameters")
FUNCTIONS = words(
    """function_definition function_declaration function_item function_signature function_expression
    function_signature_item generator_function generator_function_declaration method_declaration
    method_definition method_signature abstract_method_signature method_elem constructor_declaration
    local_function_statement secondary_constructor arrow_function lambda lambda_expression
    lambda_literal func_literal closure_expression anonymous_function anonymous_method_expression
    function_type call_signature construct_signature operator_declaration indexer_declaration
    delegate_declaration"""
)
RESULT = "return_type result returns type user_type|nullable_type:-1"
PARAMETERS = (
    "parameters function_value_parameters declarator/parameters declarator/function_declarator"
    "/parameters"
)
ARGUMENTS = "arguments value_arguments"
TYPE_PARAMETERS = (
    "type/type_arguments/* type_parameters|type_parameter_list/* superclasses/subscript/subscript"
    " ../parameters/type_parameter_declaration|optional_type_parameter_declaration"
)
# Each is a type with no name, unless it is the body of one.
BODIES = words("class_body struct_type interface_type")
CONSTRAINTS = "where_clause/* type_parameter_constraints_clause type_constraints/*"
BOUNDS = "bounds/*=(?s)[^'?].* type_parameter_constraint/type user_type"
EMPTY_BASES = words("object Generic Protocol ABC Send Sync Sized Unpin Copy")
ALIASED = "value user_type type *:-1"
NAMESPACES = words("namespace_definition namespace_declaration file_scoped_namespace_declaration")
MAPS = words(
    """dict Dict defaultdict OrderedDict Mapping MutableMapping Map MutableMap HashMap TreeMap
    LinkedHashMap ConcurrentHashMap BTreeMap Record ReadonlyMap WeakMap Dictionary IDictionary
    IReadOnlyDictionary ConcurrentDictionary map unordered_map"""
)
TESTS = ("isinstance", "instanceof", "match", "is", "as")  # one is in each test of a type
# The library's functions that call their argument with each element.
VISITORS = words(
    "map filter find some every any all forEach flatMap for_each and_then Select Where Any"
)
FUTURES = words("Future Promise PromiseLike Awaitable Task ValueTask")

_PARAMETER = Binder(value="", kind="parameter")
_UNTYPED = Binder("*", "", "", kind="parameter")
_TYPE_VARIABLE = Binder("name type_identifier|identifier:0", kind="type")
_FIRST: Form = ("same", "*:0")
_LAST: Form = ("same", "*:-1")
_ALL: Form = ("same", "*")

# fmt: off
_FORMS: dict[str, Form] = {
    """attribute member_expression selector_expression field_expression field_access
    member_access_expression member_binding_expression conditional_access_expression
    scoped_identifier scoped_type_identifier qualified_identifier qualified_name qualified_type
    nested_type_identifier navigation_expression parenthesized_expression parenthesized_type
    pointer_type reference_type reference_expression annotated_type""": _LAST,
    "type type_annotation nullable_type argument constraint": _ALL,
    "call call_expression invocation_expression": ("call", "function *:0"),
    "new_expression object_creation_expression": ("instance", "class_body constructor type"),
    "cast_expression type_cast_expression": ("instance", "type"),
    "as_expression": ("instance", "*:-1"),
    "await await_expression": ("unwrap", "*:0"),
    "conditional_expression ternary_expression": ("same", "consequence|alternative *"),
    "generic_type generic_name": (
        "generic", "*:0", "type_arguments|type_argument_list|type_parameter/*"),
    "array_type slice_type": ("array", "element type *:0"),
    "tuple tuple_type tuple_expression expression_list": ("tuple", "*"),
    "subscript_expression index_expression array_access element_access_expression": (
        "index", "*:0"),
    "this this_type this_expression": ("self",),
    "super base super_expression": ("super",),
    """string template_string concatenated_string string_literal raw_string_literal regex true false
    interpreted_string_literal integer float number int_literal integer_literal number_literal
    decimal_integer_literal boolean_literal primitive_type integral_type boolean_type void_type
    floating_point_type sized_type_specifier class_literal""": ("literal",),
    "none null undefined nil null_literal literal_type": ("nothing",),
    " ".join(FUNCTIONS): ("function",),
    " ".join(BODIES): ("own",),
}


def _forms(own: Mapping[str, Form]) -> dict[str, Form]:
    return _table(_FORMS) | _table(own)


_PYTHON = Rules(
    "python",
    _table({
        "parameters lambda_parameters": _UNTYPED,
        "typed_parameter": replace(_PARAMETER, name="*:0"),
        "default_parameter typed_default_parameter": _PARAMETER,
        "assignment": Binder("left", value="right"),
        "for_statement for_in_clause": Binder("left", value="right", step="each"),
        "named_expression": Binder(),
        "as_pattern": Binder("alias", value="*:0", step="enter"),
    }),
    _forms({
        "subscript": ("generic", "value", "subscript"),
        "boolean_operator binary_operator union_type": _ALL,
        "conditional_expression": ("same", "*:0 & *:2"),
        "assignment named_expression": _LAST,
        "member_type": _LAST,
        "list set list_comprehension set_comprehension dictionary dictionary_comprehension": (
            "array", ""),
    }),
    {"class_definition": "superclasses/identifier|attribute|subscript|call"},
    words("list_comprehension set_comprehension dictionary_comprehension generator_expression"),
    builtins=words(
        """str bytes bytearray int float bool list dict set frozenset tuple type open object
        Exception BaseException ValueError TypeError KeyError RuntimeError OSError"""),
    self_words=words("Self"),
    wildcard=r"import\s*\*",
    narrows=r"../../.=(?s)isinstance.*/arguments/*:1 ../.=(?s)match\s.*/body",
    is_dynamic=True,
    wrappers=words("Optional Union ClassVar Final Annotated Type type"),
    containers=words(
        "list List set Set frozenset deque Sequence Iterable Iterator Collection Generator tuple"),
    effects=_table({"copy": "same", "get pop popleft setdefault": "inner", "values": "list"}),
    plain=words(
        """literal str bytes int float open re os io time datetime pathlib hashlib base64 struct
        urllib subprocess math"""),
    casts=words("cast"),
)
STANDARD_MODULES = sys.stdlib_module_names | {"typing_extensions"}

_JAVASCRIPT = Rules(
    "javascript",
    _table({
        "formal_parameters": _UNTYPED,
        "required_parameter optional_parameter": replace(_PARAMETER, name="pattern"),
        "arrow_function catch_clause": replace(_PARAMETER, name="parameter"),
        "variable_declarator public_field_definition property_signature": Binder(),
        "field_definition": Binder("property"),
        "pair": Binder("key"),
        "assignment_expression": Binder("member_expression:0", value="right"),
        "for_in_statement": Binder("left", value="right", step="each"),
        "enum_body enum_assignment": Binder(value=""),
        "type_parameter": _TYPE_VARIABLE,
        "internal_module": Binder(kind="module"),
    }),
    _forms({
        "non_null_expression satisfies_expression type_query readonly_type": _FIRST,
        "union_type": _ALL,
        "extends_clause": ("generic", "value", "type_arguments/*"),
        "binary_expression": ("same", "left & right"),
        "assignment_expression": _LAST,
        "as_expression": ("instance", "*:1"),
        "type_assertion": ("instance", "type_arguments/*"),
        "instantiation_expression": _FIRST,
        "array": ("array", ""),
        "predefined_type": ("name",),
        "object object_type intersection_type class": ("own",),
    }),
    _table({
        "class class_declaration abstract_class_declaration": (
            "class_heritage/extends_clause class_heritage/identifier|member_expression"
            "|call_expression & class_heritage/implements_clause/*"),
        "interface_declaration": "extends_type_clause/*",
        "intersection_type": "*",
        "object": "spread_element/*",
        "type_parameter": "constraint",
        "object_type enum_declaration": "",
    }),
    words("""statement_block for_statement for_in_statement catch_clause switch_body
        type_alias_declaration"""),
    builtins=words(
        """string number boolean bigint symbol Array ReadonlyArray Map Set WeakMap WeakSet Promise
        Record ReadonlyMap ReadonlySet Iterable Readonly Partial Required NonNullable Date RegExp
        Error Object Math JSON Number String Symbol BigInt Reflect URL Uint8Array console"""),
    wildcard=r"export\s+(?:type\s+)?\*\s*from",
    narrows=r"../.=(?s)\S+\sinstanceof\b.*/right",
    is_dynamic=True,
    plain=words("literal string number String Number RegExp Date Math"),
    wrappers=words("Readonly Partial Required NonNullable"),
    containers=words("Array ReadonlyArray Set ReadonlySet Iterable"),
    effects=_table({
        "filter slice sort reverse": "same", "get pop shift find at": "inner", "values": "list"}),
)

_EMBEDDED = r"field_declaration_list/field_declaration=(?s)\*?[\w.]+(?:\[.*\])?(?:\s*[`\"].*)?/type"
_GO = Rules(
    "go",
    _table({
        "parameter_declaration": _PARAMETER,
        "variadic_parameter_declaration": replace(_PARAMETER, step="list"),
        "var_spec const_spec field_declaration": Binder(),
        "short_var_declaration receive_statement": Binder("left", value="right"),
        "range_clause": Binder("left", value="right", step="range"),
        "type_switch_statement": Binder("alias", value=""),
        "type_parameter_declaration": _TYPE_VARIABLE,
        "type_alias": Binder(kind="alias"),
    }),
    _forms({
        "composite_literal type_assertion_expression type_conversion_expression": (
            "instance", "type"),
        "unary_expression& unary_expression* slice_expression": _FIRST,
        "type_elem type_constraint": _ALL,
        "map_type": ("array", "value"),
        "implicit_length_array_type": ("array", "element"),
        "parameter_list": ("tuple", "parameter_declaration/name parameter_declaration/type"),
    }),
    {
        "type_spec": rf"type=(?s)(?!struct\b|interface\b).* type/type_elem type/{_EMBEDDED}",
        "struct_type": _EMBEDDED,
        "interface_type": "type_elem",
        "type_parameter_declaration": "type",
    },
    words("""block for_statement if_statement expression_switch_statement type_switch_statement
        expression_case type_case default_case communication_case"""),
    builtins=words("error string bool byte rune int int32 int64 uint uint32 uint64 float64 any"),
    self_words=frozenset(),
    # An item or one of a group, a method, or the path of an import.
    top_lead=r"(?:^|;|\*/\s*,?|\bfunc|\b(?:import|type|var|const)\s*\(?)\s*"
    r"""(?:(?:[^\s,.(]+\s*,\s*)*|["`][^\s"`]*)\Z"""
    r"|(?:(?:^|[;/])\s*func\s*\(|^)[^(]*(?:\([^(]*\))?\)\s*\Z",
    wildcard=r'\.\s+"',
    has_closed_library=True,
    casts=words("new make"),
)

_JAVA = Rules(
    "jvm",
    _table({
        "formal_parameter": _PARAMETER,
        "catch_formal_parameter": replace(_PARAMETER, type="catch_type/*"),
        "inferred_parameters": _UNTYPED,
        "lambda_expression": replace(_UNTYPED, name="parameters"),
        "variable_declarator": Binder(type="../type"),
        "resource": Binder(),
        "enhanced_for_statement": Binder(step="each"),
        "instanceof_expression": Binder(type="right"),
        "type_pattern record_pattern_component": Binder("identifier", "*:0"),
        "enum_constant": Binder(type="../../name"),
        "type_parameter": _TYPE_VARIABLE,
    }),
    _forms({
        "method_invocation": ("call", "name"),
        "ternary_expression": ("same", "consequence & alternative"),
        "wildcard": _LAST,
    }),
    _table({
        "class_declaration enum_declaration record_declaration": (
            "superclass/* & interfaces/type_list/*"),
        "interface_declaration annotation_type_declaration": "extends_interfaces/type_list/*",
        "class_body": "../type ../../../name",
        "type_parameter": "type_bound/*",
    }),
    words("""block constructor_body for_statement enhanced_for_statement catch_clause switch_block
        try_with_resources_statement switch_rule"""),
    declares=r"\b(?:class|interface|enum|record|object|typealias)\s+{}\b"
    r"|\b(?:fun|va[lr])\s(?:[^(=:]*[\s.])?{}\b",
    top_lead=r"(?:^|\*/|\b(?:class|interface|enum|record|object|typealias)\s)\s*\Z"
    r"|\b(?:fun|va[lr])\s[^(=:]*\Z",
    wildcard=r"\.\*",
    private=r"\bprivate\b",
    has_implicit_self=True, has_namespaces=True, separates_methods=True, has_closed_library=True,
    containers=words(
        """List ArrayList LinkedList Set HashSet Collection Iterable Iterator Deque Queue Optional
        Supplier ThreadLocal AtomicReference MutableList MutableSet Array Sequence"""),
    effects=_table({
        "get next poll peek pop orElseThrow getFirst getLast first last single": "inner",
        "values iterator": "list"}),
)

_KOTLIN_TYPE = "user_type|nullable_type|function_type"
_KOTLIN = replace(
    _JAVA,
    binders=_table({
        "parameter class_parameter catch_block": Binder(
            "identifier:0", _KOTLIN_TYPE, "", kind="parameter"),
        "variable_declaration": Binder("identifier:0", _KOTLIN_TYPE, "../=/+"),
        "enum_entry": Binder("identifier:0", "../../name"),
        "type_parameter": _TYPE_VARIABLE,
    }),
    forms=_forms({
        "user_type": ("generic", "identifier:-1", "type_arguments/*"),
        "type_projection": _LAST,
        "constructor_invocation explicit_delegation delegation_specifier unary_expression": _FIRST,
        "object_literal": ("own",),
    }),
    types=_table({
        "class_declaration object_declaration companion_object object_literal": (
            "delegation_specifiers/*"),
        "type_parameter": "user_type",
    }),
    scopes=words("block for_statement catch_block when_expression"),
    narrows=r"../.=(?s)\S+\s(?:!?is|as)\s.*/right ../../when_entry/type_test/user_type",
    separates_methods=False, has_closed_library=False,
)

_CSHARP = Rules(
    "csharp",
    _table({
        "parameter catch_declaration": _PARAMETER,
        "parameter_list": replace(_PARAMETER, type=""),
        "lambda_expression": replace(_UNTYPED, name="parameters"),
        "variable_declarator": Binder("name tuple_pattern", "../type", "=/+"),
        """property_declaration event_declaration declaration_pattern declaration_expression
        recursive_pattern""": Binder(value=""),
        "foreach_statement": Binder("left", value="right", step="each"),
        "from_clause": Binder(type="", value=""),
        "enum_member_declaration": Binder(type="../../name", value=""),
        "type_parameter": _TYPE_VARIABLE,
    }),
    _forms({
        "postfix_unary_expression primary_constructor_base_type": _FIRST,
        "conditional_expression": ("same", "consequence & alternative"),
        "predefined_type": ("name",),
    }),
    _table({
        """class_declaration struct_declaration interface_declaration record_declaration
        enum_declaration type_parameter""": (
            "base_list/identifier|qualified_name|generic_name|primary_constructor_base_type"),
    }),
    words("block for_statement foreach_statement catch_clause using_statement switch_section"),
    builtins=words("string int long bool double byte char decimal object"),
    declares=r"\b(?:class|interface|enum|record|struct|delegate\s.*)\s+{}\b",
    wildcard=r"\busing\s+(?:static\s+)?[\w.]+\s*;",
    has_implicit_self=True, has_namespaces=True,
    containers=words(
        "List IList IEnumerable ICollection IReadOnlyList HashSet Queue Stack Lazy Nullable"),
    effects=_table({
        "First Last Single FirstOrDefault Dequeue Pop Peek Value": "inner",
        "Where ToList ToArray": "same", "Values": "list"}),
)

_RUST = Rules(
    "rust",
    _table({
        "parameter": replace(_PARAMETER, name="pattern"),
        "closure_parameters": _UNTYPED,
        "let_declaration let_condition": Binder("pattern"),
        "match_arm": Binder("pattern", value="../../value"),
        "for_expression": Binder("pattern", step="each"),
        "field_declaration const_item static_item": Binder(),
        "enum_variant": Binder(kind="type"),
        "type_parameter": _TYPE_VARIABLE,
        "mod_item": Binder(kind="module"),
    }),
    _forms({
        "self": ("self",),
        "super": ("name",),
        "generic_function bracketed_type unary_expression* unsafe_block": _FIRST,
        "block dynamic_type abstract_type": _LAST,
        "expression_statement": ("same", "unsafe_block"),
        "try_expression": ("unwrap", "*:0"),
        "macro_invocation": ("unwrap", r".=(?s)ready!.*/token_tree/*"),
        "struct_expression": ("instance", "name"),
        "generic_type generic_type_with_turbofish": (
            "generic", "type", "type_arguments/*=(?s)[^'].*"),
        "bounded_type": ("own",),
    }),
    _table({
        "struct_item enum_item union_item": "",
        "enum_variant": "../../name",
        "trait_item type_parameter": "bounds/*=(?s)[^'?].*",
        "bounded_type": "*=(?s)[^'?].*",
        "impl_item": r"trait & body/type_item=(?s)type\sTarget\b.*/type",
    }),
    words("""block mod_item match_arm for_expression if_expression while_expression type_item"""),
    builtins=words("std core alloc Option Some Result Ok Err Box Vec String"),
    self_words=words("Self"),
    declares=r"(?:\bimpl\b[^{;]*|^\s*for\s[^{;]*)\b{}\b",
    wildcard=r"::\*|[{,]\s*\*\s*[,}]",
    private=r"\A(?!pub\b)",
    separates_methods=True,
    wrappers=words(
        """Box Rc Arc Pin Cow Ref RefMut MutexGuard RwLockReadGuard RwLockWriteGuard ManuallyDrop
        NonNull Guard"""),
    containers=words(
        "Option Some Result Ok Poll Vec VecDeque HashSet BTreeSet Mutex RwLock RefCell Cell"),
    effects=_table({
        """clone as_ref as_mut take iter iter_mut into_iter drain rev cloned copied map_err
        ok""": "same",
        "unwrap expect unwrap_or unwrap_or_else unwrap_or_default into_inner": "inner",
        "lock read write borrow borrow_mut get_ref get_unchecked_mut": "guard",
        "pop pop_front pop_back first last next": "option",
        "values values_mut": "list",
    }),
)

_C = Rules(
    "c",
    _table({
        "parameter_declaration optional_parameter_declaration": replace(
            _PARAMETER, name="declarator"),
        "declaration field_declaration": Binder("declarator", value=""),
        "init_declarator": Binder("declarator", "../type"),
        "for_range_loop": Binder("declarator", value="right", step="each"),
        "enumerator": Binder(value=""),
        "type_definition": Binder("declarator", kind="alias"),
        "type_parameter_declaration optional_type_parameter_declaration": _TYPE_VARIABLE,
    }),
    _forms({
        "type_descriptor": ("same", "type"),
        "pointer_expression&": _FIRST,
        "pointer_expression*": ("index", "*:0"),
        "compound_literal_expression": ("instance", "type"),
        "conditional_expression": ("same", "consequence & alternative"),
        "template_type template_function template_method": ("generic", "name", "arguments/*"),
        "struct_specifier union_specifier class_specifier": ("own",),
    }),
    _table({
        "struct_specifier union_specifier class_specifier": (
            "base_class_clause/type_identifier|qualified_identifier|template_type"),
        "type_parameter_declaration optional_type_parameter_declaration": "",
    }),
    words("""compound_statement for_statement for_range_loop if_statement while_statement
        catch_clause template_declaration parameter_list"""),
    builtins=words("std"),
    declares=r"\b(?:struct|union|class|enum)\s+(?:\w+\s+)?{}\s*(?:[{:]|final\b|$)|\busing\s+{}\s*="
    r"|(?:\btypedef\b.*|^\s*\}.*)\b{}\s*[;,]|^(?:\w[^=(]*\W)?{}\s*[(;=\[]",
    wildcard=r"\busing\s+namespace\b",
    has_implicit_self=True, has_namespaces=True,
    containers=words("vector deque list array set span unique_ptr shared_ptr optional"),
    effects=_table({"get front back at value": "inner"}),
    casts=words("static_cast dynamic_cast reinterpret_cast const_cast"),
)

RULES = _table({
    "python": _PYTHON, "javascript typescript tsx vue svelte astro": _JAVASCRIPT, "go": _GO,
    "java": _JAVA, "kotlin": _KOTLIN, "csharp": _CSHARP, "rust": _RUST, "c cpp": _C,
})
# fmt: on


def family_of(path: str) -> str:
    """Empty if its language has no rules."""
    rules = RULES.get(language_of(path))
    return rules.family if rules else ""
