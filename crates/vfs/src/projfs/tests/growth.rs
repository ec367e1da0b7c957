//! What one file costs must not grow with the number of files on disk. `LSM_SOAK` tries that with 100,000.

use super::*;

const ROUNDS: usize = 10;

/// Does something to the file at a path.
type Task<'a> = &'a dyn Fn(&str);

/// The steps that each job takes for one file, in a folder that has `files` placeholders.
fn costs(files: usize) -> Vec<(&'static str, usize)> {
    let bench = Bench::new(WriteMode::Sandbox, &[]);
    (0..files).for_each(|number| bench.store(&format!("big/{number}.csv"), ""));
    bench.mirror.refresh(None).unwrap();
    (0..files).for_each(|number| bench.disk.stat(&key(&format!("big/{number}.csv"))).unwrap());

    let (disk, projection) = (&bench.disk, bench.projection());
    let settle = |path: &str| projection.settle(&bench.path(path), Depth::Entry).unwrap();
    let jobs: [(_, Task); 6] = [
        ("a program writes and Spark reads", &|path| {
            disk.write(&key(&format!("{path}.tmp")), b"new").unwrap();
            disk.rename(&key(&format!("{path}.tmp")), &key(&format!("{path}.new"))).unwrap();
            settle(&format!("{path}.new"));
        }),
        ("Spark writes and a program reads", &|path| {
            bench.put(path, b"new");
            assert_eq!(bench.text(&path.to_uppercase()), "new");
        }),
        ("a program removes", &|path| {
            disk.remove(&key(path)).unwrap();
            settle(path);
        }),
        ("Spark removes", &|path| {
            let path = format!("{path}.new");
            bench.change(&[&path], |paths| bench.mirror.remove(&paths[0], Removal::Anything).unwrap());
        }),
        ("Spark looks at the folder", &|_| settle("big")),
        ("a cell ends", &|_| projection.intake.settle_recent().unwrap()),
    ];
    let cost = |job: Task| {
        disk.steps.store(0, Ordering::Relaxed);
        for round in 0..ROUNDS {
            job(&format!("big/{round}.csv"));
            bench.deliver(&mut StdRng::seed_from_u64(round as u64));
        }
        disk.steps.load(Ordering::Relaxed) / ROUNDS
    };
    jobs.iter().map(|(name, job)| (*name, cost(job))).collect()
}

#[test]
fn one_file_costs_about_the_same_among_many() {
    let (among_few, among_many) = (costs(20), costs(crate::testing::many_files()));
    println!("{among_few:?}\n{among_many:?}");
    for ((job, few), (_, many)) in among_few.into_iter().zip(among_many) {
        // Finding a name in a sorted folder takes a few more comparisons.
        assert!(many <= 3 * few, "{job}: {few} steps grew to {many}");
    }
}
