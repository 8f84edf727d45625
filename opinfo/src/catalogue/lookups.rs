//! Tables of rows, and reductions over the elements that indices send to one place.

use opconform_samples::{Call, DType, DTypes, Meta, Number, Pattern, Tensor, Value, Variant};

use super::{
    gathering::{scatter_rule, scattered, slices},
    reduction::{cofactors, product},
};
use crate::{
    Gradients, OpInfo, Real, Rule, Sample, Size, Spec, Sum, Values, Verdict,
    family::{Extreme, Flow, wrap},
    rule::OPEN,
};

pub(super) fn ops() -> Vec<OpInfo> {
    vec![
        embedding(),
        grouped(OpInfo::new("embedding_bag", bag_rule), &["weight"], "mode", bags).samples(|| {
            let row = |name, starts: &[i32]| {
                Sample::new(name)
                    .arg("input", Sample::index(&[6]))
                    .arg("offsets", Tensor::new(&[starts.len()], starts.to_vec()))
            };
            vec![row("i32_offsets", &[0, 2, 5]), row("empty_bags", &[0, 0, 4, 4, 6])]
        }),
        grouped(OpInfo::new("scatter_reduce", scatter_reduce_rule), &["input", "src"], "reduce", targets)
            .variants([Variant::InPlace, Variant::Out]),
        one_hot(),
    ]
}

fn embedding() -> OpInfo {
    let rows = |call: &Call| slices(call.tensor("weight").shape(), 0, &call.input().to::<i64>());
    OpInfo::new("embedding", |s| {
        let weight = s.tensor("weight", Spec::data(DTypes::ALL).rank(2..=2))?;
        let count = weight.shape[0] as i64;
        let index = s.input(Spec::index(0..=count - 1))?;
        if s.optional("padding_idx", Value::None) {
            s.int("padding_idx", -count..=count - 1)?;
        }
        s.output(weight.dtype, &[&index.shape[..], &weight.shape[1..]].concat())
    })
    .moves(&["weight"], move |call, _| Flow::picks(rows(call)))
    .gradient(&["weight"], move |call, _, gradients| {
        let &[count, width] = call.tensor("weight").shape() else {
            unreachable!("the rule accepted the call")
        };
        let fixed = call.arg("padding_idx").int().map(|row| wrap(row, count));
        let picks = rows(call)
            .into_iter()
            .map(|source| if Some(source / width) == fixed { Flow::ZERO } else { source });
        Flow::picks(picks.collect()).backward(call, &["weight"], gradients);
    })
}

fn one_hot() -> OpInfo {
    OpInfo::new("one_hot", |s| {
        let classes = s
            .usual("num_classes", -1)
            .then(|| s.count("num_classes", Size::ANY.usually(2..=7)))
            .transpose()?;
        s.spoil("num_classes", "range", |_| Some((-2).into()));
        let x = s.input(Spec::index(0..=classes.map_or(i64::MAX, |classes| classes as i64 - 1)))?;
        s.require(
            "input",
            "empty",
            x.numel() > 0 || classes.is_some_and(|classes| classes > 0),
            "must not be empty unless there are classes",
        )?;
        let seen =
            s.data("input").and_then(|input| input.iter().map(|class| class.to::<i64>() as usize + 1).max());
        let classes = classes.unwrap_or(s.counted(seen.map(|seen| seen.min(OPEN / 2)), usize::MAX));
        s.output(DType::I64, &[&x.shape[..], &[classes]].concat())
    })
    .reference(|call, out| {
        let (hot, classes) = (call.input().to::<i64>(), out.shape[out.rank() - 1]);
        Tensor::from_fn(out.dtype, &out.shape, |i| Number::Bool(hot[i / classes] == (i % classes) as i64))
    })
}

fn bag_rule(s: &mut Rule) -> Verdict {
    let weight = s.tensor("weight", Spec::data(DTypes::FLOATS).rank(2..=2))?;
    let flat = s.optional("offsets", Value::None);
    let sizes = if flat { &[Size::ANY][..] } else { &[Size::ANY, (1..).into()] };
    let index = s.input(Spec::index(0..=weight.shape[0] as i64 - 1).shape(sizes.iter().copied()))?;
    let mut bags = index.shape[0];
    if flat {
        let length = bags as i64;
        let rises = move |offsets: &Tensor| {
            let starts = offsets.to::<i64>();
            starts.first() == Some(&0) && starts.is_sorted() && starts.last() <= Some(&length)
        };
        s.propose(
            "offsets",
            |offsets| offsets.tensor().is_none_or(|offsets| rises(&offsets.tensor)),
            |s| {
                let mut starts = [0, s.random(bags + 1) as i64, s.random(bags + 1) as i64];
                starts.sort_unstable();
                Sample::ints(&starts)
            },
        );
        s.covers("offsets", s.data("offsets").is_none_or(rises), "rises from 0 and stays inside `input`")?;
        bags = s.tensor("offsets", Spec::index(0..=length).uncovered("range").rank(1..=1))?.shape[0];
    }
    s.choice("mode", &["mean", "sum", "max"])?;
    s.tag("many_bags", bags >= 100);
    s.works_along(index.size(index.rank() - 1));
    s.output(weight.dtype, &[bags, weight.shape[1]])
}

fn bags(call: &Call, out: &Meta) -> Vec<Vec<usize>> {
    let (rows, width) = (call.input().to::<i64>(), out.shape[1]);
    let start = |bag: usize| match call.arg("offsets").tensor() {
        _ if bag == out.shape[0] => rows.len(),
        Some(offsets) => offsets.tensor.get(bag).to::<i64>() as usize,
        None => bag * call.input().shape()[1],
    };
    let bag = |place: usize| {
        rows[start(place / width)..start(place / width + 1)]
            .iter()
            .map(|&row| row as usize * width + place % width)
            .collect()
    };
    (0..out.numel()).map(bag).collect()
}

fn scatter_reduce_rule(s: &mut Rule) -> Verdict {
    s.word("reduce", &["sum", "prod", "mean", "amax", "amin"])?;
    s.flag("include_self", true)?;
    scatter_rule(s, Spec::covering(DTypes::NUMBERS))
}

fn targets(call: &Call, out: &Meta) -> Vec<Vec<usize>> {
    let mut groups = vec![Vec::new(); out.numel()];
    scattered(call).for_each(|(place, source)| groups[place].push(source));
    for (own, group) in
        groups.iter_mut().enumerate().filter(|(_, group)| group.is_empty() || call.flag("include_self"))
    {
        group.insert(0, own);
    }
    groups
}

/// The winner of each group, if the reduction is one that selects. An empty group gives zero.
fn selection(reduce: &str, pool: &Tensor, groups: &[Vec<usize>]) -> Option<Flow> {
    let extreme = match reduce {
        "amax" | "max" => Extreme::Greatest,
        "amin" => Extreme::Least,
        _ => return None,
    };
    Some(Flow::winners(
        &extreme.keys(pool),
        groups.iter().map(|group| if group.is_empty() { vec![Flow::ZERO] } else { group.clone() }),
    ))
}

fn reduced(reduce: &str, pool: &Tensor, groups: &[Vec<usize>], out: &Meta) -> Values {
    if let Some(flow) = selection(reduce, pool, groups) {
        return flow.values(pool, out);
    }
    if !out.dtype.is_float() {
        return Tensor::from_fn(out.dtype, &out.shape, |place| {
            let terms = groups[place].iter().map(|&i| pool.get(i).to::<i64>());
            let total = terms
                .reduce(if reduce == "prod" { i64::wrapping_mul } else { i64::wrapping_add })
                .unwrap_or(0);
            let count = if reduce == "mean" { groups[place].len() as i64 } else { 1 };
            Number::Int(Number::Int(total).cast(out.dtype).to::<i64>().div_euclid(count))
        })
        .into();
    }
    let total = |group: &Vec<usize>| {
        let terms: Vec<Real> = group.iter().map(|&i| Real::new(pool.get(i).to(), out.dtype)).collect();
        match reduce {
            "prod" => product(&terms, out.dtype),
            "mean" if group.len() > 1 => Sum::of(terms, out.dtype).per(group.len() as f64),
            _ => Sum::of(terms, out.dtype),
        }
    };
    groups.iter().map(total).collect::<Vec<_>>().into()
}

fn reduced_backward(
    reduce: &str,
    pool: &Tensor,
    groups: &[Vec<usize>],
    origins: &[(crate::Leaf, usize)],
    gradients: &mut Gradients,
) {
    for (group, g) in groups.iter().zip(gradients.incoming.clone()) {
        let factors = || group.iter().map(|&i| Real::new(pool.get(i).to(), pool.dtype())).collect::<Vec<_>>();
        let terms = match reduce {
            "prod" => cofactors(&factors(), g, pool.dtype()),
            "sum" => vec![g; group.len()],
            _ => vec![g.per(group.len() as f64); group.len()],
        };
        group.iter().zip(terms).for_each(|(&i, term)| gradients.add(origins[i].0, origins[i].1, term));
    }
}

/// Each element of the result reduces its group of the pool `names`, as the argument `how` says.
fn grouped(
    op: OpInfo,
    names: &'static [&'static str],
    how: &'static str,
    groups: fn(&Call, &Meta) -> Vec<Vec<usize>>,
) -> OpInfo {
    op.reference(move |call, out| {
        reduced(call.text(how), &Flow::pool(call, names, out), &groups(call, out), out)
    })
    .gradient(names, move |call, out, gradients| {
        let (pool, groups) = (Flow::pool(call, names, out), groups(call, out));
        match selection(call.text(how), &pool, &groups) {
            Some(flow) => flow.backward(call, names, gradients),
            None => reduced_backward(
                call.text(how),
                &pool,
                &groups,
                &Flow::origins(call, names, gradients),
                gradients,
            ),
        }
    })
    .accumulates(Pattern::SmallInts)
}
