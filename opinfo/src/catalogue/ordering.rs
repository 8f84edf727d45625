//! Sorting, and taking the first of a sort. NaN sorts after every number.

use opconform_samples::{Call, DTypes, Meta, Number, Shape, Tensor, Variant};

use crate::{
    Answer, Gradients, OpInfo, Rule, Size, Spec, Values, Verdict,
    family::{Extreme, Lanes, dim_of},
};

pub(super) fn ops() -> Vec<OpInfo> {
    let sort = OpInfo::new("sort", |s| {
        let x = sort_rule(s)?;
        s.output(x.dtype, &x.shape)?;
        s.indices(&x.shape)
    });
    let with_values = |op: OpInfo| {
        op.reference(|call, out| answer(call, out, true))
            .gradient(&["input"], backward)
            .variants([Variant::Out])
    };
    vec![
        with_values(sort),
        with_values(OpInfo::new("topk", topk_rule)),
        OpInfo::new("argsort", |s| sort_rule(s).and_then(|x| s.indices(&x.shape)))
            .reference(|call, out| answer(call, out, false)),
    ]
}

fn sort_rule(s: &mut Rule) -> Verdict<Meta> {
    let x = s.input(Spec::data(DTypes::ALL))?;
    let dim = s.dim_or("dim", -1, x.rank())?;
    s.works_along(x.size(dim));
    s.flag("descending", false)?;
    s.flag("stable", false)?;
    Ok(x)
}

fn topk_rule(s: &mut Rule) -> Verdict {
    let mut x = s.input(Spec::data(DTypes::NUMBERS))?;
    let dim = s.dim_or("dim", -1, x.rank())?;
    let size = x.size(dim);
    let k = s.count("k", Size::from(0..=size).usually(size.min(2)..=size.min(40)))?;
    s.flag("largest", true)?;
    s.flag("sorted", true)?;
    s.covers("k", k == 1 || x.rank() > 0, "is 1 for a 0-d input")?;
    s.works_along(size);
    x.shape.get_mut(dim).into_iter().for_each(|size| *size = k);
    s.output(x.dtype, &x.shape)?;
    s.indices(&x.shape)
}

/// One lane of a stable sort.
struct Sorted {
    /// Its positions in the input, and in the result.
    sources: Vec<usize>,
    places: Vec<usize>,
    /// Indices into `sources`, in order.
    order: Vec<usize>,
}

/// A key for each element, least first, and each lane in that order.
fn sorted(call: &Call, out: &Meta) -> (Vec<i64>, Vec<Sorted>) {
    let flip =
        if ["descending", "largest"].iter().any(|name| *call.arg(name) == true.into()) { -1 } else { 0 };
    let keys: Vec<i64> = Extreme::Greatest.keys(call.input()).into_iter().map(|key| key ^ flip).collect();
    let (lanes, results) = (Lanes::of(call), Lanes::new(&out.shape, |dim| dim == dim_of(call, out.rank())));
    let lane = |(sources, places): (Vec<usize>, Vec<usize>)| {
        let mut order: Vec<usize> = (0..sources.len()).collect();
        order.sort_by_key(|&at| keys[sources[at]]);
        Sorted { sources, places, order }
    };
    let lanes =
        lanes.iter().map(Iterator::collect).zip(results.iter().map(Iterator::collect)).map(lane).collect();
    (keys, lanes)
}

/// Unless the sort is stable, ties may come in any order: the indices are judged by what they point to.
fn answer(call: &Call, out: &Meta, with_values: bool) -> Answer {
    let ((keys, lanes), input) = (sorted(call, out), call.input().clone());
    let (mut sources, mut indices) = (vec![0; out.numel()], vec![0; out.numel()]);
    for (lane, (&place, &at)) in
        lanes.iter().flat_map(|lane| lane.places.iter().zip(&lane.order).map(move |pair| (lane, pair)))
    {
        (sources[place], indices[place]) = (lane.sources[at], at as i64);
    }
    let (values, indices) = (input.take(&sources, &out.shape), Tensor::new(&out.shape, indices));
    let outputs = |values: Values, indices: Values| {
        Answer::from_iter(with_values.then_some(values).into_iter().chain([indices]))
    };
    if *call.arg("stable") == true.into() {
        return outputs(values.into(), indices.into());
    }
    let in_order = *call.arg("sorted") != false.into();
    let loose = values.iter().enumerate().filter(|(_, x)| !in_order || *x == Number::Float(0.0));
    let loose = loose.map(|(i, x)| (i, in_order.then_some(Number::Float(-x.to::<f64>())))).collect();
    outputs(
        Values::Exact(values, loose),
        Values::Exact(indices, (0..out.numel()).map(|i| (i, None)).collect()),
    )
    .such_that(move |actual| {
        let indices = actual[actual.len() - 1].to::<i64>();
        for lane in &lanes {
            let mut unused: Vec<Option<usize>> = lane.sources.iter().copied().map(Some).collect();
            let mut take = |&place: &usize| unused.get_mut(usize::try_from(indices[place]).ok()?)?.take();
            let taken: Vec<usize> = lane
                .places
                .iter()
                .map(&mut take)
                .collect::<Option<_>>()
                .ok_or("the indices are not a permutation")?;
            let mut got: Vec<i64> = taken.iter().map(|&source| keys[source]).collect();
            if !in_order {
                got.sort_unstable();
            }
            let beside = |(&place, &source): (&usize, &usize)| {
                in_order || actual[0].get(place).same(input.get(source))
            };
            if !(got.into_iter().eq(lane.places.iter().map(|&place| keys[sources[place]]))
                && lane.places.iter().zip(&taken).all(beside))
            {
                return Err("an index does not point to the value beside it".into());
            }
        }
        Ok(())
    })
}

/// Each of a run of ties gets the gradient of one of the run's places, or none if it may be left out.
fn backward(call: &Call, out: &Meta, gradients: &mut Gradients) {
    let ((keys, lanes), leaf) = (sorted(call, out), gradients.leaf("input"));
    let (stable, in_order) = (*call.arg("stable") == true.into(), *call.arg("sorted") != false.into());
    for Sorted { sources, places, order } in lanes {
        let ranks: Shape = (0..order.len()).collect();
        for run in ranks
            .chunk_by(|&a, &b| !stable && keys[sources[order[a]]] == keys[sources[order[b]]])
            .take_while(|run| run[0] < places.len())
        {
            let incoming = |rank: usize| {
                places
                    .get(rank)
                    .map_or(gradients.incoming[0].exactly(0.0), |&place| gradients.incoming[place])
            };
            let rivals = run.iter().copied().chain(0..if in_order { 0 } else { places.len() });
            let either = rivals.map(incoming).reduce(|a, b| a.or(b)).expect("a run is not empty");
            let terms: Vec<_> =
                run.iter().map(|&rank| (sources[order[rank]], incoming(rank).or(either))).collect();
            terms.into_iter().for_each(|(source, term)| gradients.add(leaf, source, term));
        }
    }
}
