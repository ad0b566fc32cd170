//! Tables of named cases for each rule, suppression and pass, and random traffic. All traffic is synthetic.

mod manual;
mod passes;
mod random;
mod rules;
mod suppressions;
mod verdicts;
mod world;
