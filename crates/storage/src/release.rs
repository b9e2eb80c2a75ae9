use std::cell::RefCell;

thread_local! {
    /// The owners that wait for one further up this thread's stack to finish dropping.
    static WAITING: RefCell<Option<Vec<Box<dyn Send>>>> = const { RefCell::new(None) };
}

/// Drops the owner of foreign memory.
///
/// An import can own an export, which owns an import, and so on for as long as a program has
/// passed a tensor back and forth. Such a chain is dropped in a loop, so it cannot overflow the stack.
pub fn release(owner: Box<dyn Send>) {
    struct Outermost;
    impl Drop for Outermost {
        fn drop(&mut self) {
            drop(WAITING.take());
        }
    }

    let first = WAITING.try_with(|waiting| match &mut *waiting.borrow_mut() {
        Some(waiting) => {
            waiting.push(owner);
            None
        }
        idle => {
            *idle = Some(Vec::new());
            Some(owner)
        }
    });
    if let Ok(Some(first)) = first {
        let _outermost = Outermost;
        drop(first);
        while let Some(owner) = WAITING.with_borrow_mut(|waiting| waiting.as_mut()?.pop()) {
            drop(owner);
        }
    }
}
