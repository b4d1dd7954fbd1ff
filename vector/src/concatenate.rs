use rayon::prelude::*;

/// The lists as one. Touching fresh pages is most of the cost, so the threads share the copying.
pub fn concatenate<'a, T: Copy + Send + Sync + 'a>(lists: impl Iterator<Item = &'a [T]>) -> Vec<T> {
    let lists: Vec<_> = lists.collect();
    let len = lists.iter().map(|list| list.len()).sum();
    let mut all = Vec::with_capacity(len);
    let mut rest = all.spare_capacity_mut();
    let rooms: Vec<_> = lists.iter().filter_map(|list| rest.split_off_mut(..list.len())).collect();
    rooms.into_par_iter().zip(lists).for_each(|(room, list)| {
        room.write_copy_of_slice(list);
    });
    // SAFETY: the rooms lay back to back, and each has been filled.
    unsafe { all.set_len(len) };
    all
}
