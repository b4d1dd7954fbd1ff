use rayon::prelude::*;

/// Concatenates slices in parallel, since touching fresh pages is most of the cost.
pub fn concatenate<'a, T: Copy + Send + Sync + 'a>(lists: impl Iterator<Item = &'a [T]>) -> Vec<T> {
    let lists: Vec<_> = lists.collect();
    let len = lists.iter().map(|list| list.len()).sum();
    let mut all = Vec::with_capacity(len);
    let mut rest = all.spare_capacity_mut();
    let targets: Vec<_> =
        lists.iter().filter_map(|list| rest.split_off_mut(..list.len())).collect();
    targets.into_par_iter().zip(lists).for_each(|(target, list)| {
        target.write_copy_of_slice(list);
    });
    // SAFETY: the targets are contiguous from the start, and each has been filled.
    unsafe { all.set_len(len) };
    all
}
