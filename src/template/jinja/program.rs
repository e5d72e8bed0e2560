//! Compiles a template, and adds calls of the `guards` to its instructions.
//!
//! minijinja has no hook for an operator or an assignment, so this uses its `machinery`. Each kind of instruction is
//! named here, so that a new one cannot go unguarded.

use std::{collections::HashSet, sync::Arc};

use minijinja::{
    AutoEscape, Environment, Error, State, Value,
    machinery::{self, CompiledTemplate, Instruction, Instructions, TemplateConfig},
};

use super::{guards, source::EXTRA_FACTOR};

/// minijinja remembers where it found a filter or a test in a numbered slot, unless it is given this one.
const NO_SLOT: u8 = !0;

struct Text {
    name: String,
    source: String,
}

self_cell::self_cell! {
    /// A compiled template, with the text that it borrows.
    pub(super) struct Program {
        owner: Text,
        #[covariant]
        dependent: CompiledTemplate,
    }
}

impl Program {
    pub fn compile(environment: &Environment<'_>, name: &str, source: String) -> Result<Self, Error> {
        // With any auto-escaping on, minijinja marks a macro's output as safe, so it does not get a second marker.
        let default_auto_escape = Arc::new(|_: &str| AutoEscape::Custom("yaml".into()));
        let config = TemplateConfig { syntax_config: environment.syntax().clone(), default_auto_escape };

        Self::try_new(Text { name: name.to_owned(), source }, |text| {
            let mut compiled = CompiledTemplate::new(&text.name, &text.source, &config)?;
            for instructions in compiled.blocks.values_mut().chain([&mut compiled.instructions]) {
                *instructions = with_guards(instructions);
            }
            Ok(compiled)
        })
    }

    /// Appends the template's output to `text`.
    pub fn run<'a>(
        &'a self,
        environment: &'a Environment<'a>,
        variables: Value,
        text: &mut String,
    ) -> Result<State<'a, 'a>, Error> {
        let CompiledTemplate { instructions, blocks, initial_auto_escape, .. } = self.borrow_dependent();
        let mut output = machinery::make_string_output(text);
        let escape = initial_auto_escape.clone();

        let (_, state) = machinery::eval(environment, instructions, variables, blocks, &mut output, escape)?;
        Ok(state)
    }
}

fn with_guards<'a>(original: &Instructions<'a>) -> Instructions<'a> {
    let is_extra_factor = |at: u32| matches!(original.get(at), Some(Instruction::Lookup(EXTRA_FACTOR)));
    let is_product = |at: u32| matches!(original.get(at), Some(Instruction::Mul));

    let instructions = || (0..).map_while(|at| original.get(at).cloned());
    let targets: HashSet<u32> = instructions().filter_map(|mut jump| jump_target(&mut jump).copied()).collect();

    let mut replacements = Vec::new();
    for (at, instruction) in (0..).zip(instructions()) {
        let is_extra = (is_extra_factor(at) && is_product(at + 1)) || (is_product(at) && is_extra_factor(at - 1));
        let only_previous = at.checked_sub(1).filter(|_| !targets.contains(&at)).and_then(|at| original.get(at));

        replacements.push(match only_previous {
            _ if is_extra => Vec::new(),
            Some(previous) if is_cheap_after(previous, &instruction) => vec![instruction],
            _ => replacement(instruction, at + 1),
        });
    }

    // A jump's target is the start of what replaces the instruction that it led to.
    let mut starts = vec![0];
    for (at, replacement) in replacements.iter().enumerate() {
        starts.push(starts[at] + replacement.len() as u32);
    }

    let mut guarded = Instructions::new(original.name(), original.source());
    for (at, replacement) in (0..).zip(replacements) {
        for mut instruction in replacement {
            if let Some(target) = jump_target(&mut instruction) {
                *target = starts[*target as usize];
            }
            match original.get_span(at) {
                Some(span) => guarded.add_with_span(instruction, span),
                None => guarded.add_with_line(instruction, original.get_line(at).unwrap_or(0) as u16),
            };
        }
    }
    guarded
}

/// Most operators in a template have a small constant on their right, as in `index + 1`, and need no guard.
fn is_cheap_after(previous: &Instruction<'_>, instruction: &Instruction<'_>) -> bool {
    use Instruction::*;
    let LoadConst(constant) = previous else { return false };
    let is_short_text = constant.as_str().is_some_and(|text| text.len() < 256);

    match instruction {
        Eq | Ne | Gt | Gte | Lt | Lte => constant.is_number() || is_short_text,
        GetItem => is_short_text,
        Add => constant.is_number(),
        _ => false,
    }
}

fn jump_target<'a>(instruction: &'a mut Instruction<'_>) -> Option<&'a mut u32> {
    use Instruction::*;
    match instruction {
        Jump(target) | JumpIfFalse(target) | JumpIfFalseOrPop(target) | JumpIfTrueOrPop(target) => Some(target),
        Iterate(target) | BuildMacro(_, target, _) => Some(target),
        _ => None,
    }
}

/// What runs in place of an instruction of minijinja's stack machine. `next` is the position of the one after it.
///
/// The last number in a call of a guard is its slot. Each test has its own, and so has each filter.
fn replacement(instruction: Instruction<'_>, next: u32) -> Vec<Instruction<'_>> {
    use Instruction::*;

    // These leave the stack as it was. The first two look at the value on its top.
    let measure = || vec![DupTop, PerformTest(guards::MEASURE, Some(1), 0), DiscardTop];
    let tick = || vec![DupTop, PerformTest(guards::TICK, Some(1), 1), DiscardTop];
    let measure_two = || [measure(), vec![Swap], measure(), vec![Swap]].concat();
    let itself = || vec![instruction.clone()];

    match instruction {
        // A comparison or a look-up ends with the smaller of its two values.
        Eq | Ne | Gt | Gte | Lt | Lte | GetItem => [measure(), itself()].concat(),
        In | StringConcat | CompareAndPreserve(_) => [measure_two(), itself()].concat(),

        BuildList(_) | BuildTuple(_) | CallFunction(..) | CallObject(_) => [itself(), measure()].concat(),
        BuildMap(pairs) => match u16::try_from(2 * pairs) {
            Ok(count) => vec![ApplyFilter(guards::MAP, Some(count), 0)],
            Err(_) => vec![LoadConst((2 * pairs).into()), ApplyFilter(guards::MAP, None, 0)],
        },
        Add | Mul | Slice => {
            let test = vec![DupTop, PerformTest(guards::IS_LAZY, Some(1), 2), JumpIfFalse(next)];
            [itself(), test, vec![ApplyFilter(guards::COLLECT, Some(1), 1)]].concat()
        }
        SetAttr(field) => vec![LoadConst(field.into()), PerformTest(guards::ASSIGN, Some(3), 3), DiscardTop],
        Iterate(_) => [itself(), tick()].concat(),

        ApplyFilter(name, count, _) if guards::UNGUARDED_FILTERS.contains(&name) => {
            [vec![ApplyFilter(name, count, NO_SLOT)], tick()].concat()
        }
        ApplyFilter(name, count, _) => call_with_name(name, count, |count| ApplyFilter(guards::FILTER, count, 2)),
        PerformTest(name, count, _) => call_with_name(name, count, |count| PerformTest(guards::TEST, count, 4)),
        CallMethod(name, count) => {
            let check = vec![DupTop, LoadConst(name.into()), PerformTest(guards::METHOD, Some(2), 5), DiscardTop];
            let call = vec![UnpackLists(1), CallMethod(name, None)];
            [vec![BuildList(count.map(usize::from))], check, call, measure()].concat()
        }

        // Printing bounds its own work. Keyword arguments become a value only through a call, which is measured.
        Emit | EmitRaw(_) | BuildKwargs(_) | MergeKwargs(_) | UnpackList(_) | UnpackLists(_) => itself(),
        Lookup(_) | StoreLocal(_) | GetAttr(_) | LoadConst(_) | DupTop | DiscardTop | Swap => itself(),
        Sub | Div | IntDiv | Rem | Pow | Neg | Not | IsUndefined => itself(),
        Jump(_) | JumpIfFalse(_) | JumpIfFalseOrPop(_) | JumpIfTrueOrPop(_) => itself(),
        PushLoop(_) | PushDidNotIterate | PopLoopFrame | FastRecurse | PushWith | PopFrame => itself(),
        PushAutoEscape | PopAutoEscape | BeginCapture(_) | EndCapture => itself(),
        BuildMacro(..) | Return | Enclose(_) | GetClosure => itself(),
        CallBlock(_) | FastSuper | LoadBlocks | Include(_) | ExportLocals => itself(),
    }
}

/// Adds `name` to the arguments on the stack, and makes the call. Without a `count`, their number is on top of them.
fn call_with_name<'a>(
    name: &str,
    count: Option<u16>,
    call: impl FnOnce(Option<u16>) -> Instruction<'a>,
) -> Vec<Instruction<'a>> {
    use Instruction::*;
    match count {
        Some(count) => vec![LoadConst(name.into()), call(Some(count + 1))],
        None => vec![BuildList(None), LoadConst(Value::from_iter([name])), UnpackLists(2), call(None)],
    }
}
