//! The faults. Each wraps the reference, so that it can be planted in any operator that it suits.

use opconform::{
    Backend, Error, HostView, Reference,
    samples::{Call, DType, Number, Shape, Tensor, Value, Variant, shape},
};

use crate::{
    applies::{Facts, Which, Which::*, dtype_of},
    backend::{Effect, Fault, Gradients, Op, Results, Seeds, honest},
};

fn fault(
    axis: &'static str,
    name: impl Into<String>,
    applies: impl Fn(&Facts) -> bool + 'static,
    call: impl Fn(Op, &Call<HostView>) -> Results + 'static,
) -> Fault {
    Fault { axis, name: name.into(), applies: Box::new(applies), effect: Effect::Call(Box::new(call)) }
}

/// A plain call that sees `read(operand)` in place of each operand that is `which`, where that gives one.
fn misreading(
    which: Which,
    read: impl Fn(&HostView) -> Option<Tensor>,
) -> impl Fn(Op, &Call<HostView>) -> Results {
    move |op, call| {
        let misread = |name: &str, view: &HostView| {
            (call.variant == Variant::Plain && which.is(op, name, view.storage().dtype()))
                .then(|| read(view))
                .flatten()
        };
        let mut changed = false;
        let seen = call.map(|name, view| {
            misread(name, view)
                .filter(|tensor| *tensor != view.read())
                .inspect(|_| changed = true)
                .map_or(view.clone(), HostView::from)
        });
        let results = honest(op, &seen)?;
        // The results keep their link to the true operands, so that only values can give the fault away.
        let linked = honest(op, call)
            .ok()
            .filter(|linked| changed && !op.is_view() && linked[0].read().meta() == results[0].read().meta());
        linked
            .iter()
            .flatten()
            .zip(&results)
            .for_each(|(linked, wrong)| linked.write(&linked.positions(), &wrong.read()));
        Ok(linked.unwrap_or(results))
    }
}

/// A plain call whose first result is replaced where `spoil` gives another.
fn spoiling(
    spoil: impl Fn(&Call<HostView>, &Tensor) -> Option<Tensor>,
) -> impl Fn(Op, &Call<HostView>) -> Results {
    move |op, call| {
        let mut results = honest(op, call)?;
        if let Some(spoiled) = results
            .first()
            .filter(|_| call.variant == Variant::Plain)
            .and_then(|first| spoil(call, &first.read()))
        {
            results[0] = spoiled.into();
        }
        Ok(results)
    }
}

fn refusing(when: impl Fn(&Call<HostView>) -> bool) -> impl Fn(Op, &Call<HostView>) -> Results {
    move |op, call| if when(call) { Err(Error::refused("not supported")) } else { honest(op, call) }
}

fn mapped(tensor: &Tensor, f: impl Fn(usize, Number) -> Number) -> Tensor {
    Tensor::from_fn(tensor.dtype(), tensor.shape(), |i| f(i, tensor.get(i)))
}

fn floats(f: impl Fn(f64, DType) -> f64) -> impl Fn(&HostView) -> Option<Tensor> {
    move |view| {
        Some(view.read())
            .filter(|tensor| tensor.dtype().is_float())
            .map(|tensor| mapped(&tensor, |_, x| Number::Float(f(x.to(), tensor.dtype()))))
    }
}

fn ints(f: impl Fn(i64, DType) -> i64) -> impl Fn(&HostView) -> Option<Tensor> {
    move |view| {
        Some(view.read())
            .filter(|tensor| !tensor.dtype().is_float())
            .map(|tensor| mapped(&tensor, |_, x| Number::Int(f(x.to(), tensor.dtype()))))
    }
}

fn any_operand(call: &Call<HostView>, holds: impl Fn(&Tensor) -> bool) -> bool {
    call.tensors().any(|(_, view)| holds(&view.read()))
}

/// The view as read with other strides and offset. A read past the storage wraps round.
fn restrided(view: &HostView, change: fn(&Shape, Shape, usize) -> (Shape, usize)) -> Option<Tensor> {
    let description = Reference.describe(view).ok()?;
    let ((strides, offset), shape, storage) = (description.strides?, description.meta.shape, view.storage());
    let (strides, offset) = change(&shape, strides, offset);
    Some(
        storage.take(
            &shape::positions(&shape, &strides, offset)
                .iter()
                .map(|at| at % storage.numel().max(1))
                .collect::<Vec<_>>(),
            &shape,
        ),
    )
}

fn layout() -> Vec<Fault> {
    type Change = fn(&Shape, Shape, usize) -> (Shape, usize);
    fn is_dense(shape: &Shape, strides: &Shape) -> bool {
        shape.iter().zip(strides).map(|(size, stride)| size.saturating_sub(1) * stride).sum::<usize>() + 1
            == shape::numel(shape)
    }
    let changes: [(&str, usize, Change); 6] = [
        ("ignores the offset", 0, |_, strides, _| (strides, 0)),
        ("ignores the strides", 1, |shape, _, offset| (shape::strides(shape), offset)),
        ("takes stride 0 for 1", 1, |_, strides, offset| {
            (strides.iter().map(|&stride| stride.max(1)).collect(), offset)
        }),
        ("takes a step of 2 for 1", 1, |_, strides, offset| {
            (
                strides
                    .iter()
                    .enumerate()
                    .map(|(dim, &stride)| if dim + 1 == strides.len() && stride == 2 { 1 } else { stride })
                    .collect(),
                offset,
            )
        }),
        ("takes any dense order for row-major", 2, |shape, strides, offset| {
            (if is_dense(shape, &strides) { shape::strides(shape) } else { strides }, offset)
        }),
        ("ignores the padding between rows", 2, |shape, strides, offset| {
            (
                if strides.last() == Some(&1) && !strides.contains(&0) {
                    shape::strides(shape)
                } else {
                    strides
                },
                offset,
            )
        }),
    ];
    let each = |(name, rank, change): (&'static str, usize, Change)| {
        Which::ALL.map(|which| {
            fault(
                "layout",
                format!("{name} of the {which:?} operand"),
                move |facts| facts.reads(which) && facts.rank(which) >= rank && !facts.is("as_strided"),
                misreading(which, move |view| restrided(view, change)),
            )
        })
    };
    changes.into_iter().flat_map(each).collect()
}

fn shapes() -> Vec<Fault> {
    let first = |facts: &Facts| facts.reads(First);
    vec![
        fault(
            "shape",
            "gives shape [1] for a 0-d result",
            |facts| facts.can_give(|out| out.rank() == 0),
            spoiling(|_, result| result.shape().is_empty().then(|| result.reshape(&[1]))),
        ),
        fault(
            "shape",
            "drops size-1 dims from the result",
            |facts| facts.can_give(|out| out.shape.contains(&1)),
            spoiling(|_, result| {
                result.shape().contains(&1).then(|| {
                    result
                        .reshape(&result.shape().iter().copied().filter(|&size| size != 1).collect::<Shape>())
                })
            }),
        ),
        fault(
            "shape",
            "loses the first of five or more dims",
            move |facts| first(facts) && facts.rank(First) > 4,
            misreading(First, |view| {
                Some(view.read())
                    .filter(|tensor| tensor.shape().len() > 4 && tensor.numel() > 0)
                    .map(|tensor| tensor.narrow(0, 0, 1).expand(tensor.shape()))
            }),
        ),
        fault(
            "shape",
            "transposes a square operand",
            move |facts| first(facts) && facts.rank(First) > 1,
            misreading(First, |view| {
                restrided(view, |shape, mut strides, offset| {
                    if let [.., rows, columns] = shape[..]
                        && rows == columns
                    {
                        strides.swap(shape.len() - 2, shape.len() - 1);
                    }
                    (strides, offset)
                })
            }),
        ),
        fault(
            "empty",
            "refuses an empty operand",
            Facts::can_be_empty,
            refusing(|call| any_operand(call, |tensor| tensor.numel() == 0)),
        ),
        fault(
            "empty",
            "gives shape [0] for any empty result",
            |facts| facts.can_give(|out| out.numel() == 0 && out.rank() > 1),
            spoiling(|_, result| (result.numel() == 0).then(|| result.reshape(&[0]))),
        ),
        fault(
            "empty",
            "leaves a result of nothing uninitialised",
            |facts| {
                facts.is("sum nansum prod mean var std logsumexp vector_norm all any count_nonzero scatter scatter_add index_put index_add") || (facts.multiplies() && !facts.op.name().starts_with("conv"))
            },
            spoiling(|call, result| {
                any_operand(call, |tensor| tensor.numel() == 0)
                    .then(|| Tensor::junk(result.dtype(), result.shape()))
            }),
        ),
        fault("broadcast", "refuses to broadcast the first operand", Facts::broadcasts, |op, call| {
            let results = honest(op, call)?;
            if results[0].read().shape() == call.operand("input").read().shape() {
                Ok(results)
            } else {
                Err(Error::refused("shapes differ"))
            }
        }),
        fault("broadcast", "tiles the second operand's elements", Facts::broadcasts, |op, call| {
            let shape = Shape::from(honest(op, call)?[0].read().shape());
            let tiled = |view: &HostView| {
                Some(view.read())
                    .filter(|tensor| tensor.numel() > 1)
                    .map(|tensor| Tensor::from_fn(tensor.dtype(), &shape, |i| tensor.get(i % tensor.numel())))
            };
            misreading(Second, tiled)(op, call)
        }),
    ]
}

fn sizes() -> Vec<Fault> {
    /// The operand with zeros from `end(size)` on, along its last dim or its first.
    fn cut(last: bool, end: impl Fn(usize) -> usize) -> impl Fn(&HostView) -> Option<Tensor> {
        move |view| {
            let tensor = view.read();
            let dim = if last { tensor.shape().len().checked_sub(1)? } else { 0 };
            let (size, stride) = (*tensor.shape().get(dim)?, shape::strides(tensor.shape())[dim]);
            (end(size) < size).then(|| {
                mapped(&tensor, |i, x| if i / stride % size < end(size) { x } else { Number::Int(0) })
            })
        }
    }
    let first = |facts: &Facts| facts.reads(First);
    let mut faults = vec![
        fault(
            "size",
            "drops the tail after the last whole vector of 16",
            first,
            misreading(First, cut(true, |size| if size > 16 { size / 16 * 16 } else { size })),
        ),
        fault(
            "size",
            "drops the last block when the size is a multiple of 64",
            first,
            misreading(
                First,
                cut(true, |size| if size.is_multiple_of(64) { size.saturating_sub(32) } else { size }),
            ),
        ),
    ];
    for (last, limit) in
        [(true, 32), (true, 256), (true, 1024), (true, 4096), (true, 65535), (false, 1024), (false, 65535)]
    {
        let name = format!("stops at {limit} along the {} dim", if last { "last" } else { "first" });
        // These results grow with the square of that dim, past any tier's limit.
        let squares = if last { "diag_embed" } else { "pdist" };
        let applies = move |facts: &Facts| first(facts) && !(limit > 1024 && facts.is(squares));
        faults.push(fault("size", name, applies, misreading(First, cut(last, move |size| size.min(limit)))));
    }
    let stalls = |call: &Call<HostView>, result: &Tensor| {
        let small = !any_operand(call, |tensor| {
            tensor.dtype().is_float() && tensor.iter().any(|x| x.to::<f64>().abs() > 4.0)
        });
        let limit = 4.0 * result.dtype().int_range().1 as f64;
        (small && result.dtype() == DType::BF16)
            .then(|| mapped(result, |_, x| Number::Float(x.to::<f64>().clamp(-limit, limit))))
    };
    faults.push(fault(
        "accumulation",
        "a bf16 sum stops growing",
        |facts| facts.multiplies() || facts.is("sum nansum cumsum scatter_add index_put index_add"),
        spoiling(stalls),
    ));
    let drifts = |call: &Call<HostView>, result: &Tensor| {
        let long = any_operand(call, |tensor| tensor.shape().iter().any(|&size| size > 256));
        (long && result.dtype() == DType::F16)
            .then(|| mapped(result, |_, x| Number::Float(x.to::<f64>() * 0.99)))
    };
    faults.push(fault(
        "accumulation",
        "a long f16 sum drifts by 1%",
        |facts| facts.multiplies() || facts.is("sum nansum mean var std softmax log_softmax logsumexp cumsum vector_norm mse_loss cross_entropy scaled_dot_product_attention") || facts.op.name().ends_with("_norm"),
        spoiling(drifts),
    ));
    faults
}

fn values() -> Vec<Fault> {
    let float = |facts: &Facts| facts.takes(DType::F32) && !facts.classifies();
    let graded = move |facts: &Facts| float(facts) && !facts.compares();
    let last_nan = |view: &HostView| {
        Some(view.read()).filter(|tensor| tensor.numel() > 16).map(|tensor| {
            mapped(&tensor, |i, x| {
                if i + 1 == tensor.numel() && x.to::<f64>().is_nan() { Number::Int(0) } else { x }
            })
        })
    };
    vec![
        fault(
            "values",
            "takes NaN for 0",
            Facts::tells_nan_from_zero,
            misreading(First, floats(|x, _| if x.is_nan() { 0.0 } else { x })),
        ),
        fault(
            "values",
            "takes NaN for 0 in the second operand",
            |facts| facts.reads(Second) && facts.tells_nan_from_zero() && !facts.is("copysign grid_sample"),
            misreading(Second, floats(|x, _| if x.is_nan() { 0.0 } else { x })),
        ),
        fault(
            "values",
            "loses a NaN in the last of many elements",
            Facts::tells_nan_from_zero,
            misreading(First, last_nan),
        ),
        fault(
            "values",
            "takes infinity for NaN",
            |facts| {
                facts.takes(DType::F32)
                    && !facts.is("all any count_nonzero nonzero isfinite binary_cross_entropy")
                    && !facts.is("sin cos frac softsign var std layer_norm group_norm instance_norm")
                    && !facts.is("scaled_dot_product_attention")
                    && !facts.op.name().starts_with("logical")
            },
            misreading(First, floats(|x, _| if x.is_infinite() { f64::NAN } else { x })),
        ),
        fault(
            "values",
            "takes -0 for 0",
            |facts| facts.moves() || facts.is("neg mul"),
            misreading(First, floats(|x, _| x + 0.0)),
        ),
        fault(
            "values",
            "flushes subnormal inputs",
            |facts| {
                facts.takes(DType::F32) && !facts.is("cos exp sigmoid softmax logsumexp var")
&& !facts.is("hardshrink softshrink logsigmoid softmin softplus tanhshrink isfinite isinf isnan isneginf isposinf")
            },
            misreading(First, floats(|x, dtype| if x.abs() < dtype.min_normal() { 0.0 } else { x })),
        ),
        fault(
            "magnitude",
            "clamps inputs to 88",
            move |facts| float(facts) && !facts.is("tanh binary_cross_entropy hardtanh relu6"),
            misreading(First, floats(|x, _| if x.is_finite() { x.clamp(-88.0, 88.0) } else { x })),
        ),
        fault(
            "magnitude",
            "takes inputs below 1e-4 for 0",
            |facts| facts.takes(DType::F32) && !facts.op.name().starts_with("is"),
            misreading(First, floats(|x, _| if x.abs() < 1e-4 { 0.0 } else { x })),
        ),
        fault(
            "magnitude",
            "takes f64 through f32",
            graded,
            misreading(
                First,
                floats(|x, _| if x.abs() < 1e30 && x.abs() > 1e-30 { f64::from(x as f32) } else { x }),
            ),
        ),
        fault(
            "magnitude",
            "keeps 11 bits of an f32, as tf32 does",
            graded,
            misreading(
                First,
                floats(|x, dtype| {
                    if dtype == DType::F32 && x.is_finite() {
                        f32::from_bits((x as f32).to_bits() & !0x1fff).into()
                    } else {
                        x
                    }
                }),
            ),
        ),
        fault(
            "magnitude",
            "takes integers through f32",
            Facts::keeps_integers,
            misreading(First, ints(|i, _| if i.unsigned_abs() < 1 << 30 { i as f32 as i64 } else { i })),
        ),
        fault(
            "magnitude",
            "takes i64 through f64",
            Facts::keeps_integers,
            misreading(First, ints(|i, _| if i.unsigned_abs() < 1 << 62 { i as f64 as i64 } else { i })),
        ),
    ]
}

fn dtypes() -> Vec<Fault> {
    let mut faults: Vec<Fault> = [DType::Bool, DType::I16, DType::U32, DType::BF16]
        .map(|dtype| {
            fault(
                "dtype",
                format!("has no {dtype} kernel"),
                move |facts| facts.takes(dtype),
                refusing(move |call| dtype_of(call) == Some(dtype)),
            )
        })
        .into();
    faults.extend([
        fault(
            "dtype",
            "gives f32 for f16",
            |facts| facts.can_give(|out| out.dtype == DType::F16),
            spoiling(|_, result| (result.dtype() == DType::F16).then(|| result.cast(DType::F32))),
        ),
        fault(
            "dtype",
            "casts the second operand to the first's dtype",
            |facts| facts.broadcasts() || facts.is("outer"),
            |op, call| {
                let first = call.operand("input").storage().dtype();
                honest(
                    op,
                    &call.map(|name, view| {
                        if Second.is(op, name, view.storage().dtype()) && view.storage().dtype() != first {
                            view.read().cast(first).into()
                        } else {
                            view.clone()
                        }
                    }),
                )
            },
        ),
        fault(
            "dtype",
            "reads i32 indices as zeros",
            |facts| facts.reads(Index),
            misreading(Index, ints(|i, dtype| if dtype == DType::I32 { 0 } else { i })),
        ),
    ]);
    faults
}

fn indices() -> Vec<Fault> {
    let positions = |facts: &Facts| facts.reads(Index) && !facts.is("repeat_interleave");
    let mask_is = |wanted: bool| {
        move |view: &HostView| {
            Some(view.read())
                .filter(|mask| mask.numel() > 8 && mask.iter().all(|x| x.to::<bool>() == wanted))
                .map(|mask| mapped(&mask, |i, _| Number::Bool((i == 0) != wanted)))
        }
    };
    vec![
        fault(
            "indices",
            "takes a negative index for 0",
            |facts| facts.is("index index_fill index_put take"),
            misreading(Index, ints(|i, _| i.max(0))),
        ),
        fault(
            "indices",
            "takes the dtype's greatest index for 0",
            positions,
            misreading(Index, ints(|i, dtype| if i == dtype.int_range().1 && i < 1 << 16 { 0 } else { i })),
        ),
        fault(
            "indices",
            "keeps 16 bits of an index",
            positions,
            misreading(Index, ints(|i, _| if (1 << 16..1 << 17).contains(&i) { i & 0xffff } else { i })),
        ),
        fault("indices", "clamps an index that is out of range", positions, |op, call| {
            honest(op, call).or_else(|_| {
                honest(
                    op,
                    &call.map(|name, view| {
                        if Index.is(op, name, view.storage().dtype()) {
                            mapped(&view.read(), |_, _| Number::Int(0)).into()
                        } else {
                            view.clone()
                        }
                    }),
                )
            })
        }),
        fault(
            "indices",
            "adds only one of the writes to a repeated index",
            |facts| facts.is("index_put"),
            |op, call| {
                let [added, written] = [true, false].map(|accumulate| {
                    honest(
                        op,
                        &Call { variant: Variant::Plain, ..call.clone() }.with("accumulate", accumulate),
                    )
                });
                if call.flag("accumulate")
                    && call.variant == Variant::Plain
                    && added.is_ok()
                    && call.operand("input").read().iter().all(|x| !x.to::<bool>())
                {
                    written
                } else {
                    honest(op, call)
                }
            },
        ),
        fault(
            "indices",
            "is wrong for a mask with no true",
            |facts| facts.reads(Mask),
            misreading(Mask, mask_is(false)),
        ),
        fault(
            "indices",
            "is wrong for a mask with no false",
            |facts| facts.reads(Mask),
            misreading(Mask, mask_is(true)),
        ),
        Fault {
            axis: "indices",
            name: "refuses indices on the host".into(),
            applies: Box::new(|facts| facts.is("index index_put")),
            effect: Effect::OneDevice,
        },
    ]
}

fn parameters() -> Vec<Fault> {
    let optional = |op: Op| op.params().iter().filter(|param| param.default.is_some());
    let mut faults: Vec<Fault> = (0..6)
        .map(|nth| {
            fault(
                "parameters",
                format!("ignores optional argument {nth}"),
                move |facts| {
                    optional(facts.op)
                        .nth(nth)
                        .is_some_and(|param| !["stable", "sorted"].contains(&param.name))
                },
                move |op, call| {
                    let mut without = call.clone();
                    without
                        .args
                        .retain(|(name, _)| optional(op).nth(nth).is_none_or(|param| param.name != name));
                    honest(op, call).and_then(|right| {
                        if call.variant == Variant::Plain {
                            honest(op, &op.with_defaults(without))
                        } else {
                            Ok(right)
                        }
                    })
                },
            )
        })
        .collect();
    let rewriting = |rewrite: fn(Op, &str, &mut Value<HostView>)| {
        move |op: Op, call: &Call<HostView>| {
            let mut rewritten = call.clone();
            rewritten.args.iter_mut().for_each(|(name, value)| rewrite(op, name, value));
            honest(op, &Call { variant: Variant::Plain, ..call.clone() })
                .and_then(|_| honest(op, &rewritten))
                .or_else(|_| honest(op, call))
        }
    };
    faults.extend([
        fault(
            "parameters",
            "takes a negative dim for 0",
            |facts| facts.op.params().iter().any(|param| param.is_dim) && !facts.is("permute slice_scatter"),
            rewriting(|op, name, value| {
                value
                    .items_mut()
                    .iter_mut()
                    .filter(|item| {
                        op.param(name).is_some_and(|param| param.is_dim)
                            && item.int().is_some_and(|dim| dim < 0)
                    })
                    .for_each(|item| *item = 0.into());
            }),
        ),
        fault(
            "parameters",
            "swaps the two axes' strides and dilations",
            |facts| facts.is("conv2d conv_transpose2d max_pool2d avg_pool2d im2col fold"),
            rewriting(|_, name, value| {
                value
                    .items_mut()
                    .iter()
                    .len()
                    .checked_sub(2)
                    .filter(|_| ["stride", "dilation"].contains(&name))
                    .into_iter()
                    .for_each(|_| value.items_mut().reverse());
            }),
        ),
        fault(
            "errors",
            "returns its input for an invalid call",
            |facts| !facts.op.constraints().is_empty() && First.param(facts.op).is_some(),
            |op, call| {
                honest(op, call)
                    .or_else(|error| call.tensors().next().map(|(_, view)| vec![view.clone()]).ok_or(error))
            },
        ),
        fault(
            "errors",
            "panics on an invalid call",
            |facts| !facts.op.constraints().is_empty(),
            |op, call| Ok(honest(op, call).expect("the call is valid")),
        ),
    ]);
    faults
}

fn gradients() -> Vec<Fault> {
    fn backward(
        name: &str,
        applies: fn(&Facts) -> bool,
        backward: fn(&Seeds, &[HostView]) -> Gradients,
    ) -> Fault {
        Fault {
            axis: "gradient",
            name: name.into(),
            applies: Box::new(move |facts| {
                facts.has(Variant::Gradient) && !facts.is("ceil floor round sign trunc") && applies(facts)
            }),
            effect: Effect::Backward(Box::new(backward)),
        }
    }
    fn seeded(seeds: &Seeds, leaves: &[HostView], read: fn(&HostView) -> Option<Tensor>) -> Gradients {
        Reference.backward(
            &seeds
                .iter()
                .map(|(tensor, incoming)| {
                    (tensor.clone(), read(incoming).map_or(incoming.clone(), HostView::from))
                })
                .collect::<Vec<_>>(),
            leaves,
        )
    }
    fn without(seeds: &Seeds, leaves: &[HostView], lost: usize) -> Gradients {
        Ok(Reference
            .backward(seeds, leaves)?
            .into_iter()
            .enumerate()
            .map(|(leaf, gradient)| gradient.filter(|_| leaf != lost))
            .collect())
    }
    vec![
        backward(
            "scales the gradient by 1.001",
            |_| true,
            |seeds, leaves| seeded(seeds, leaves, |incoming| floats(|x, _| x * 1.001)(incoming)),
        ),
        backward(
            "takes the incoming gradient for ones",
            |_| true,
            |seeds, leaves| seeded(seeds, leaves, |incoming| floats(|_, _| 1.0)(incoming)),
        ),
        backward(
            "ignores the incoming gradient's strides",
            |facts| facts.can_give(|out| out.numel() > 1),
            |seeds, leaves| {
                seeded(seeds, leaves, |incoming| {
                    restrided(incoming, |shape, _, offset| (shape::strides(shape), offset))
                })
            },
        ),
        backward(
            "gives the first operand no gradient",
            |facts| facts.reads(First),
            |seeds, leaves| without(seeds, leaves, 0),
        ),
        backward(
            "gives the second operand no gradient",
            |facts| facts.reads(Second) && !facts.is("copysign cross_entropy nll_loss"),
            |seeds, leaves| without(seeds, leaves, 1),
        ),
        backward(
            "overwrites the gradient of an earlier use",
            |_| true,
            |seeds, leaves| Reference.backward(&seeds[seeds.len() - 1..], leaves),
        ),
        backward(
            "drops the gradient of a later use",
            |_| true,
            |seeds, leaves| Reference.backward(&seeds[..1], leaves),
        ),
        backward(
            "gives each tie the whole gradient",
            |facts| facts.is("amax amin aminmax max min max_pool1d max_pool2d max_pool3d"),
            |seeds, leaves| {
                let (input, gradient) = (
                    leaves[0].read(),
                    Reference.backward(seeds, leaves)?.swap_remove(0).expect("it has one").read(),
                );
                let tied =
                    |i: usize| i > 0 && input.get(i) == input.get(i - 1) && !gradient.get(i).to::<bool>();
                Ok(vec![Some(mapped(&gradient, |i, x| if tied(i) { gradient.get(i - 1) } else { x }).into())])
            },
        ),
    ]
}

fn state() -> Vec<Fault> {
    fn plain(call: &Call<HostView>) -> Call<HostView> {
        Call {
            kernel: None,
            variant: Variant::Plain,
            args: call.args.iter().filter(|(name, _)| name != "out").cloned().collect(),
            op: call.op.clone(),
        }
    }
    fn target(call: &Call<HostView>) -> Option<&HostView> {
        call.arg(if call.variant == Variant::Out { "out" } else { "input" }).items().first()?.tensor()
    }
    /// Puts a right result into the target as `place` says, in calls of one variant.
    fn placing(
        variant: Variant,
        place: fn(&HostView, Tensor) -> HostView,
    ) -> impl Fn(Op, &Call<HostView>) -> Results {
        move |op, call| {
            let right = (call.variant == variant).then(|| honest(op, &plain(call)).ok()).flatten();
            let targets = call
                .arg(if variant == Variant::Out { "out" } else { "input" })
                .items()
                .iter()
                .filter_map(Value::tensor);
            let pairs: Vec<(&HostView, Tensor)> =
                targets.zip(right.iter().flatten().map(HostView::read)).collect();
            if pairs.is_empty() || pairs.iter().any(|(target, right)| target.read().meta() != right.meta()) {
                return honest(op, call);
            }
            Ok(pairs.into_iter().map(|(target, right)| place(target, right)).collect())
        }
    }
    let contiguously = |target: &HostView, right: Tensor| {
        let start = target.positions().first().copied().unwrap_or(0);
        target.write(&(start..start + right.numel()).collect::<Vec<_>>(), &right);
        target.clone()
    };
    let overrunning = |target: &HostView, right: Tensor| {
        target.write(&target.positions(), &right);
        let next = target
            .positions()
            .iter()
            .max()
            .map(|last| last + 1)
            .filter(|&next| next < target.storage().numel());
        target.write(next.as_slice(), &right);
        target.clone()
    };
    let writes = |variant| move |facts: &Facts| facts.has(variant) && facts.op.writes_in_place();
    let mut faults = Vec::new();
    for variant in [Variant::InPlace, Variant::Out] {
        let name = |what: &str| format!("{}: {what}", variant.name());
        faults.extend([
            fault(
                "state",
                name("returns a new tensor"),
                writes(variant),
                placing(variant, |_, right| right.into()),
            ),
            fault(
                "state",
                name("ignores the target's strides"),
                move |facts| writes(variant)(facts) && facts.can_give(|out| out.numel() > 1),
                placing(variant, contiguously),
            ),
            fault(
                "state",
                name("writes one element past the target"),
                writes(variant),
                placing(variant, overrunning),
            ),
        ]);
    }
    faults.extend([
        fault(
            "state",
            "out: leaves the buffer's junk where the result is 0",
            |facts| facts.has(Variant::Out) && !facts.is("cos cosh"),
            placing(Variant::Out, |target, right| {
                let old = target.read();
                target
                    .write(&target.positions(), &mapped(&right, |i, x| if x.to() { x } else { old.get(i) }));
                target.clone()
            }),
        ),
        fault(
            "state",
            "out: keeps a buffer that is too large",
            |facts| facts.has(Variant::Out),
            |op, call| {
                let before = target(call).map(HostView::read);
                let mut results = honest(op, call)?;
                if let Some(large) = before.filter(|before| {
                    call.variant == Variant::Out && before.numel() > results[0].read().numel()
                }) {
                    results[0] = large.into();
                }
                Ok(results)
            },
        ),
        fault(
            "state",
            "in_place: lets the input broadcast",
            move |facts| facts.broadcasts() && facts.has(Variant::InPlace),
            |op, call| honest(op, call).or_else(|_| honest(op, &plain(call))),
        ),
        fault(
            "state",
            "a view is a copy",
            |facts| facts.op.is_view(),
            |op, call| Ok(honest(op, call)?.iter().map(|view| view.read().into()).collect()),
        ),
        fault(
            "state",
            "writes to its input",
            |facts| First.param(facts.op).is_some() && !facts.op.is_view(),
            |op, call| {
                let results = honest(op, call)?;
                let last =
                    call.tensors().last().filter(|_| call.variant == Variant::Plain).map(|(_, view)| view);
                last.into_iter().for_each(|view| {
                    view.write(
                        &view.positions().into_iter().take(1).collect::<Vec<_>>(),
                        &Tensor::junk(view.storage().dtype(), &[1]),
                    )
                });
                Ok(results)
            },
        ),
        fault(
            "state",
            "is wrong when both operands are one tensor",
            Facts::broadcasts,
            spoiling(|call, result| {
                let storages: Vec<_> =
                    call.tensors().filter_map(|(_, view)| Reference.describe(view).ok()?.storage).collect();
                (1..storages.len())
                    .any(|i| storages[..i].contains(&storages[i]))
                    .then(|| Tensor::junk(result.dtype(), result.shape()))
            }),
        ),
    ]);
    faults
}

/// Returns the faults that can be planted in `op`.
pub fn list_applicable(op: Op) -> Vec<Fault> {
    let facts = Facts::of(op);
    [layout, shapes, sizes, values, dtypes, indices, parameters, gradients, state]
        .into_iter()
        .flat_map(|axis| axis())
        .filter(|fault| (fault.applies)(&facts))
        .collect()
}
