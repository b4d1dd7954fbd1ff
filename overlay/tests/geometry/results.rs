//! The order, fields and limits of results.

use tilery_overlay::Operation::{Clip, Difference, Intersection, Join, Union};
use tilery_overlay::{
    Areas, Cancel, Cut, Options, OverlayBackend, OverlayError, Pieces, buffer, check, dissolve,
    overlay, result_fields,
};
use tilery_vector::{Column, Field, PathKind};

use crate::support::{Layer, size};

fn field(name: &str, values: &[Option<i64>]) -> Field {
    Field { name: name.into(), column: Column::Integer(values.to_vec()) }
}

fn sides() -> (Layer, Layer) {
    let left = Layer::boxes(&[[0.0, 0.0, 2.0, 2.0], [2.0, 0.0, 4.0, 2.0]]);
    let right = Layer::boxes(&[[4.0, 0.0, 5.0, 1.0], [1.0, 1.0, 3.0, 3.0]]);
    let fields = vec![field("n", &[Some(0), Some(1)])];
    (Layer { fields: fields.clone(), ..left }, Layer { fields, ..right })
}

#[test]
fn a_union_lists_pairs_then_left_rests_then_right_rests() {
    let (left, right) = sides();
    let result = left.run(Union, &right);
    let ones = [Some(0), Some(1), Some(0), Some(1), None, None];
    let twos = [Some(1), Some(1), None, None, Some(0), Some(1)];
    assert_eq!(result.fields, [field("n_1", &ones), field("n_2", &twos)]);
    let areas: Vec<_> = (0..6).map(|at| size(&result.shapes, at)).collect();
    assert_eq!(areas, [1.0, 1.0, 3.0, 3.0, 1.0, 2.0]);
}

#[test]
fn field_names_stay_distinct() {
    let (left, right) = ([field("a", &[]), field("a_1", &[])], [field("a", &[]), field("b", &[])]);
    let names = |operation| -> Vec<String> {
        result_fields(&left, &right, &Options::new(operation)).into_iter().map(|at| at.0).collect()
    };
    assert_eq!(names(Intersection), ["a_1_1", "a_1", "a_2", "b"]);
    assert_eq!(names(Clip), ["a", "a_1"]);
}

#[test]
fn dissolving_sorts_by_key_with_null_last_and_takes_first_values() {
    let boxes = Layer::boxes(&[0.0, 1.0, 2.0, 3.0, 4.0].map(|x| [x, 0.0, x + 2.0, 1.0]));
    let keys = field("key", &[None, Some(7), Some(7), Some(-1), Some(7)]);
    let layer =
        Layer { fields: vec![keys, field("v", &[Some(1), None, Some(3), None, None])], ..boxes };
    let result = dissolve(layer.side(), &[0, 1, 2, 3], 0, None, &Cancel::default()).unwrap();
    let expected =
        [field("key", &[Some(-1), Some(7), None]), field("v", &[None, Some(3), Some(1)])];
    assert_eq!(result.fields, expected);
    assert_eq!([0, 1, 2].map(|at| size(&result.shapes, at)), [2.0, 3.0, 2.0]);
}

#[test]
fn only_polygons_can_cut() {
    let (polygons, lines) = (sides().0, Layer::new(PathKind::Line, [vec![[0.0; 2], [1.0; 2]]]));
    let message = check(&polygons.shapes, &lines.shapes, Difference).unwrap_err().to_string();
    assert!(message.contains("left layer has polygons and the right layer has lines"), "{message}");
    assert_eq!(check(&lines.shapes, &lines.shapes, Join), Ok(()));
}

#[test]
fn a_result_over_the_limit_is_refused() {
    let (left, right) = sides();
    for operation in [Union, Join] {
        let points = left.run(operation, &right).shapes.points().len();
        let run =
            |max_points| left.with(&right, &Options { max_points, ..Options::new(operation) });
        assert!(run(points).is_ok());
        assert!(matches!(run(points - 1), Err(OverlayError::TooLarge(_))));
        assert!(matches!(run(3), Err(OverlayError::TooLarge(_))));
    }
}

#[test]
fn a_buffer_too_wide_is_refused() {
    for metres in [6e6, -6e6, f64::NAN] {
        let error = buffer(sides().0.side(), metres, &Cancel::default()).unwrap_err();
        assert!(error.to_string().contains("to 5000000 metres"), "{error}");
    }
}

/// A back end that declines every overlay, and cancels it too if `cancels` is set.
struct Declining {
    cancels: bool,
}

impl OverlayBackend for Declining {
    fn cut(
        &self,
        _: &Areas,
        _: &Areas,
        _: &[Cut],
        _: usize,
        cancel: &Cancel,
    ) -> Result<Option<Pieces>, OverlayError> {
        if self.cancels {
            cancel.cancel();
        }
        Ok(None)
    }
}

#[test]
fn the_cpu_does_what_a_device_declines_unless_it_is_cancelled() {
    let (left, right) = sides();
    let run = |cancels| {
        let device = Declining { cancels };
        overlay(left.side(), right.side(), &Options::new(Union), Some(&device), &Cancel::default())
    };
    assert_eq!(run(false), Ok(left.run(Union, &right)));
    assert_eq!(run(true), Err(OverlayError::Cancelled));
}

#[test]
fn buffers_and_dissolving_can_be_cancelled() {
    let (layer, cancel) = (sides().0, Cancel::default());
    cancel.cancel();
    assert_eq!(buffer(layer.side(), 1.0, &cancel), Err(OverlayError::Cancelled));
    assert_eq!(dissolve(layer.side(), &[0, 1], 0, None, &cancel), Err(OverlayError::Cancelled));
}
