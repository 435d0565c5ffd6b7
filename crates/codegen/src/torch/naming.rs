//! Names for variables and attributes.
//!
//! A name is used again once its value is dead, which reads as people write and frees the tensor.

use std::collections::HashSet;

use super::script::{Kind, Line, mentions, with_names};
use super::syntax::wrapped;
use crate::names::Names;

const KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else \
    except finally for from global if import in is lambda nonlocal not or pass raise return try while with yield";

/// What the generated file refers to by a bare name.
const GLOBALS: &str = "F isinstance sum Path WEIGHTS Callable Sequence abs all any bool dict enumerate float int itertools len list load_file math max min nn \
    range reversed self slice sorted str super torch tuple zip annotations";

/// What `nn.Module` has already.
const MODULE_ATTRIBUTES: &str = "T_destination add_module anchor apply bfloat16 buffers call_super_init children compile cpu cuda double \
    dump_patches eval extra_repr float forward get_buffer get_extra_state get_parameter get_submodule half ipu \
    load_state_dict modules mtia named_buffers named_children named_modules named_parameters parameters \
    register_backward_hook register_buffer register_forward_hook register_forward_pre_hook \
    register_full_backward_hook register_full_backward_pre_hook register_load_state_dict_post_hook \
    register_load_state_dict_pre_hook register_module register_parameter register_state_dict_post_hook \
    register_state_dict_pre_hook set_extra_state set_submodule share_memory state_dict to to_empty trace train \
    training type xpu zero_grad";

/// The variable that `module` defines, if a statement makes a tensor.
pub(super) const DEVICE: &str = "device";

pub(super) fn local_names() -> Names {
    Names::reserving(KEYWORDS.split(' ').chain(GLOBALS.split(' ')).chain([DEVICE]))
}

pub(super) fn attribute_names() -> Names {
    Names::reserving(KEYWORDS.split(' ').chain(MODULE_ATTRIBUTES.split(' ')))
}

pub fn is_class_name(name: &str) -> bool {
    local_names().fresh(name, "") == name && name.starts_with(|c: char| c.is_ascii_alphabetic())
}

/// For each variable, twice the number of the line where it dies, and one more if that is only after the line.
fn deaths(lines: &[Line], variables: usize, parameters: &[usize]) -> Vec<usize> {
    let (mut births, mut deaths) = (vec![usize::MAX; variables], vec![0; variables]);
    parameters.iter().for_each(|&parameter| births[parameter] = 0);
    // The first and the last line of each loop around this line, counted from 1.
    let mut loops: Vec<(usize, usize)> = Vec::new();
    for (at, line) in (1..).zip(lines) {
        loops.retain(|&(_, last)| at <= last);
        if line.kind == Kind::Loop {
            loops
                .push((at, at + lines[at..].iter().take_while(|it| it.depth > line.depth).count()));
        }
        for variable in mentions(&line.text).chain(line.targets.iter().copied()) {
            births[variable] = births[variable].min(at);
            // What a loop takes from outside must last for all its passes.
            let outermost = loops.iter().find(|(first, _)| births[variable] < *first);
            let here = 2 * at + usize::from(line.targets.is_empty() || births[variable] == at);
            deaths[variable] =
                deaths[variable].max(outermost.map_or(here, |(_, last)| 2 * last + 1));
        }
    }
    deaths
}

/// The body of `forward`. A parameter's stem is its name.
pub(super) fn body(lines: &[Line], stems: &[String], parameters: &[usize]) -> String {
    let deaths = deaths(lines, stems.len(), parameters);
    let mut names = vec![String::new(); stems.len()];
    parameters.iter().for_each(|&parameter| names[parameter].clone_from(&stems[parameter]));
    let (mut living, mut text, mut section) = (parameters.to_vec(), String::new(), "");
    for (at, line) in (1..).zip(lines) {
        living.retain(|&variable| deaths[variable] > 2 * at);
        for variable in mentions(&line.text).chain(line.targets.iter().copied()) {
            if names[variable].is_empty() {
                let (stem, taken) =
                    (&stems[variable], living.iter().map(|&it| &names[it]).collect::<HashSet<_>>());
                let mut candidates = [stem.clone()]
                    .into_iter()
                    .chain((2..).map(|number| format!("{stem}_{number}")));
                names[variable] =
                    candidates.find(|name| !taken.contains(name)).expect("they never end");
                living.push(variable);
            }
        }
        if line.depth == 0 && !line.section.is_empty() && line.section != section {
            section = &line.section;
            text += &format!("\n        # {section}\n");
        }
        let targets: Vec<_> = line.targets.iter().map(|&target| names[target].as_str()).collect();
        let assigns = if targets.is_empty() { String::new() } else { targets.join(", ") + " = " };
        text +=
            &wrapped(line.depth + 2, &(assigns + &with_names(&line.text, |it| names[it].clone())));
        if line.text.ends_with(':') && lines.get(at).is_none_or(|next| next.depth <= line.depth) {
            text += &wrapped(line.depth + 3, "pass");
        }
    }
    text.trim_start_matches('\n').to_owned()
}
