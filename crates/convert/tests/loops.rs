//! Every loop gives the bits of the scalar rules, in every set of instructions.

use fastrand::Rng;
use restride_convert::dtype::{DType, Element, Kind, Value, Visitor};
use restride_convert::{Converter, Instructions, Packed, Pitched, Recipe, Rows, Step, read_value};

fn every_choice() -> Vec<Instructions> {
    let fastest = Instructions::fastest();
    let mut all = vec![Instructions::BASELINE, fastest.without_avx512(), fastest];
    all.dedup();
    all
}

/// Rows that are shorter than a block, whole blocks, ragged, and longer than a chunk.
const SHAPES: [[usize; 2]; 4] = [[2, 6], [3, 32], [2, 46], [1, 2310]];
const GUARD: u8 = 0xa5;

fn real_types() -> impl Iterator<Item = DType> {
    DType::ALL.iter().copied().filter(|dtype| dtype.is_real())
}

/// Pairs of types. An interpreter gets a few.
fn pairs() -> impl Iterator<Item = (DType, DType)> {
    let all = real_types().flat_map(|from| real_types().map(move |to| (from, to)));
    all.step_by(if cfg!(miri) { 97 } else { 1 })
}

/// The bytes of a value by the scalar rules.
fn stored(value: Value, dtype: DType) -> Vec<u8> {
    struct Store(Value);
    impl Visitor for Store {
        type Output = Vec<u8>;

        fn visit<T: Element>(self) -> Vec<u8> {
            bytemuck::bytes_of(&T::from_value(self.0).unwrap()).to_vec()
        }
    }
    dtype.visit(Store(value))
}

fn loaded(bytes: &[u8], dtype: DType) -> Value {
    assert_eq!(bytes.len(), dtype.size());
    // SAFETY: the slice is one element.
    unsafe { read_value(bytes.as_ptr(), dtype) }.unwrap()
}

/// Random bits, or else a number near an integer, a tie, or the end of a small type's range.
fn element(rng: &mut Rng, dtype: DType) -> Vec<u8> {
    match rng.u8(..3) {
        0 => (0..dtype.size()).map(|_| rng.u8(..)).collect(),
        1 => stored(Value::Float(f64::from(rng.i32(-1200..1200)) / 4.0), dtype),
        _ => {
            let power = f64::from(rng.i32(-30..66)).exp2() * [1.0, -1.0][rng.usize(..2)];
            stored(Value::Float(power + f64::from(rng.i32(-2..3)) / 2.0), dtype)
        }
    }
}

/// What a recipe makes of one value, a step at a time.
fn expected(recipe: &Recipe, value: Value, [scale, bias]: [f64; 2]) -> Vec<u8> {
    let single = || f32::from_value(value).unwrap();
    let mut value = match (recipe.step, recipe.working) {
        (Step::Keep, _) => value,
        (Step::Divide, _) => Value::Float((single() / scale as f32).into()),
        (_, DType::F32) => Value::Float((single() * scale as f32 + bias as f32).into()),
        _ => Value::Float(f64::from_value(value).unwrap() * scale + bias),
    };
    if let (true, Value::Float(x)) = (recipe.rounds, value) {
        value = Value::Float(x.round_ties_even());
    }
    match (recipe.to.narrow_format(), recipe.saturates) {
        (Some(format), Some(saturates)) => {
            vec![format.encode(f32::from_value(value).unwrap(), saturates)]
        }
        _ => stored(value, recipe.to),
    }
}

/// Runs a recipe on rows of some bytes, with a gap after each row of the result. Gives those rows.
fn run(
    recipe: Recipe,
    with: Instructions,
    src: &[u8],
    factors: &[[f64; 2]],
    [count, len]: [usize; 2],
    row_bytes: usize,
) -> Vec<u8> {
    let converter = Converter::new(recipe, with).unwrap();
    let [scales, biases] = [0, 1].map(|i| {
        Vec::from_iter(
            factors.iter().flat_map(|pair| stored(Value::Float(pair[i]), recipe.working)),
        )
    });
    let pitched = |all: &[u8]| Pitched { start: all.as_ptr(), pitch: (all.len() / count) as isize };
    let mut dst = vec![GUARD; count * (row_bytes + 1)];
    let into = Pitched { start: dst.as_mut_ptr(), pitch: row_bytes as isize + 1 };
    let rows = Rows {
        len,
        count,
        src: pitched(src),
        dst: into,
        scales: pitched(&scales),
        biases: pitched(&biases),
        prefetch_distance: [if len % 4 == 0 { 0 } else { 4096 }; 2],
    };
    // SAFETY: each operand has that many rows, of the recipe's types.
    unsafe { converter.run(&rows) };
    assert!(dst.chunks(row_bytes + 1).all(|row| row[row_bytes] == GUARD), "{recipe:?}");
    dst.chunks(row_bytes + 1).flat_map(|row| &row[..row_bytes]).copied().collect()
}

fn random_factors(rng: &mut Rng, recipe: &Recipe, [count, len]: [usize; 2]) -> Vec<[f64; 2]> {
    let pairs = if recipe.per_element { count * len } else { count };
    (0..pairs).map(|_| [(rng.f32() * 4.0 + 0.01).into(), (rng.f32() * 9.0 - 4.0).into()]).collect()
}

fn check(recipe: Recipe) {
    let Recipe { from, to, .. } = recipe;
    let rng = &mut Rng::with_seed(from as u64 * 64 + to as u64);
    for shape @ [count, len] in SHAPES.into_iter().take(if cfg!(miri) { 2 } else { 4 }) {
        let src = Vec::from_iter((0..count * len).flat_map(|_| element(rng, from)));
        let factors = random_factors(rng, &recipe, shape);
        for with in every_choice() {
            if Converter::new(recipe, with).is_none() {
                assert!(from == to || from.size() == to.size() && to.kind() != Kind::Float);
                continue;
            }
            let dst = run(recipe, with, &src, &factors, shape, len * to.size());
            for (i, (given, got)) in src.chunks(from.size()).zip(dst.chunks(to.size())).enumerate()
            {
                let value = loaded(given, from);
                let wanted =
                    expected(&recipe, value, factors[if recipe.per_element { i } else { i / len }]);
                let is_nan = |bytes| f64::from_value(loaded(bytes, to)).unwrap().is_nan();
                assert!(
                    got == wanted || is_nan(got) && is_nan(&wanted),
                    "{value} gave {got:?}, not {wanted:?}: {recipe:?}, {with:?}"
                );
            }
        }
    }
}

fn is_integer(dtype: DType) -> bool {
    matches!(dtype.kind(), Kind::Signed | Kind::Unsigned)
}

#[test]
fn plain_and_rounded_casts() {
    for (from, to) in pairs() {
        check(Recipe::plain(from, to));
        if is_integer(to) && matches!(from.kind(), Kind::Float | Kind::Float8) {
            check(Recipe { rounds: true, ..Recipe::plain(from, to) });
        }
    }
}

#[test]
fn scales_for_each_row_and_for_each_element() {
    for (from, to) in pairs() {
        let is_wide = |dtype: DType| dtype.size() >= 4 && dtype != DType::F32;
        let working = if is_wide(from) || is_wide(to) { DType::F64 } else { DType::F32 };
        for per_element in [false, true] {
            let rounds = is_integer(to) && !per_element;
            check(Recipe {
                step: Step::Affine,
                working,
                per_element,
                rounds,
                ..Recipe::plain(from, to)
            });
        }
    }
}

#[test]
fn quantising_and_both_kinds_of_overflow() {
    let is_code = |dtype: DType| dtype == DType::I8 || dtype.kind() == Kind::Float8;
    for (from, to) in pairs().filter(|&(from, to)| from.kind() == Kind::Float && is_code(to)) {
        for (per_element, saturates) in [(false, true), (true, true), (false, false)] {
            check(Recipe {
                step: Step::Divide,
                working: DType::F32,
                per_element,
                rounds: to == DType::I8,
                saturates: (to != DType::I8).then_some(saturates),
                ..Recipe::plain(from, to)
            });
        }
    }
}

#[test]
#[cfg_attr(miri, ignore = "too large to interpret")]
fn four_bit_values_go_two_to_a_byte() {
    let float4 = DType::F4E2M1FnX2;
    let rng = &mut Rng::with_seed(4);
    let wides = [DType::F16, DType::Bf16, DType::F32];
    for (wide, narrow) in wides.into_iter().flat_map(|wide| [(wide, float4), (wide, DType::I8)]) {
        let is_int4 = narrow == DType::I8;
        for (shape @ [count, len], per_element) in
            SHAPES.into_iter().flat_map(|shape| [(shape, false), (shape, true)])
        {
            let recipe = |from, to, step, packed| Recipe {
                step,
                per_element,
                packed,
                ..Recipe::plain(from, to)
            };
            let encode = Recipe {
                saturates: (!is_int4).then_some(true),
                rounds: is_int4,
                ..recipe(wide, narrow, Step::Divide, Packed::Result)
            };
            let decode = recipe(narrow, wide, Step::Affine, Packed::Source);
            // Ties, their neighbours in an `f32`, and now and then anything at all.
            let number = |rng: &mut Rng| {
                let tie = rng.i32(-40..40) as f32 / 4.0;
                let near = [tie, tie.next_up(), tie.next_down()][rng.usize(..3)];
                if rng.u8(..8) == 0 {
                    element(rng, wide)
                } else {
                    stored(Value::Float(near.into()), wide)
                }
            };
            let src = Vec::from_iter((0..count * len).flat_map(|_| number(rng)));
            let mut factors = random_factors(rng, &encode, shape);
            factors.iter_mut().step_by(2).for_each(|[scale, _]| *scale = 1.0);
            let pair = |i: usize| factors[if per_element { i } else { i / len }];
            for with in every_choice() {
                let bytes = run(encode, with, &src, &factors, shape, len / 2);
                let back = run(decode, with, &bytes, &factors, shape, len * wide.size());
                for (i, (given, got)) in
                    src.chunks(wide.size()).zip(back.chunks(wide.size())).enumerate()
                {
                    let code = bytes[i / 2] >> (4 * (i % 2)) & 0xf;
                    let given = loaded(given, wide);
                    let wanted = expected(&encode, given, pair(i))[0];
                    let value = if is_int4 {
                        assert_eq!(code as i8 - 8, (wanted as i8).clamp(-8, 7), "{given}");
                        f32::from(code) - 8.0
                    } else {
                        // Arithmetic may give a NaN either sign.
                        let sign = if f32::from_value(given).unwrap().is_nan() { 8 } else { 0 };
                        assert_eq!(code | sign, wanted | sign, "{given}");
                        float4.narrow_format().unwrap().decode(code)
                    };
                    assert_eq!(got, expected(&decode, Value::Float(value.into()), pair(i)));
                }
            }
        }
    }
}

#[test]
fn the_pairs_that_matter_take_one_hop() {
    let with = Instructions::fastest();
    if with == Instructions::BASELINE && cfg!(target_arch = "x86_64") {
        return;
    }
    let hops = |from, to| {
        Converter::new(Recipe { step: Step::Affine, ..Recipe::plain(from, to) }, with)
            .unwrap()
            .hop_count()
    };
    use DType::{Bf16, F8E4M3Fn, F16, F32, I16, U8};
    for (from, to) in
        [(U8, F16), (U8, F32), (F32, U8), (I16, F32), (F8E4M3Fn, Bf16), (Bf16, F8E4M3Fn)]
    {
        assert_eq!(hops(from, to), 1, "{from} to {to}");
    }
    assert_eq!(hops(U8, I16), 2);
}
