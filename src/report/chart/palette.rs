//! The colours of marks.

use plotters::style::RGBColor;

// From Okabe and Ito's palette for colour-blind readers. Only the culprit has a strong colour.
pub const CULPRIT: RGBColor = RGBColor(0xd5, 0x5e, 0x00);
pub const CULPRIT_THROTTLED: RGBColor = RGBColor(0xee, 0xb0, 0x80);
/// Stands out from `NEUTRAL` without blaming anyone.
pub const SECONDARY: RGBColor = RGBColor(0x8d, 0x94, 0x9e);
pub const THROTTLED: RGBColor = RGBColor(0x00, 0x72, 0xb2);
pub const FAILED: RGBColor = RGBColor(0x55, 0x5b, 0x63);
pub const NEUTRAL: RGBColor = RGBColor(0xc3, 0xc8, 0xcf);
pub const OTHER_CULPRITS: [RGBColor; 2] = [RGBColor(0xe6, 0x9f, 0x00), RGBColor(0xcc, 0x79, 0xa7)];
/// Told apart by lightness alone.
pub const OTHER_CALLERS: [RGBColor; 5] = [
    RGBColor(0x2f, 0x45, 0x5c),
    RGBColor(0x9d, 0xbb, 0xd6),
    RGBColor(0x5b, 0x7f, 0xa3),
    RGBColor(0xc9, 0xdd, 0xd4),
    RGBColor(0x6f, 0x8f, 0x84),
];
pub const REST: RGBColor = RGBColor(0xe0, 0xe2, 0xe6);
