import type { Locale } from '../locale.js';

export default {
  phrases: {
    on_it: 'Theek hai, kaam shuru ho gaya hai.',
    carrying_on: 'Shukriya, kaam aage badh raha hai.',
    stopping: 'Theek hai, aage ka kaam rok diya hai.',
    cannot_recall: 'Jo aapke device par ja chuka hai, use wapas nahi liya ja sakta.',
    looking_up: 'Ek pal, khoj jaari hai.',
    working_out: 'Ek pal, hisaab jaari hai.',
    correction: 'Ek sudhaar: maine kaha ki woh kaam ho gaya, par yeh confirm nahi hua hai.',
    nothing_done: 'Maaf kijiye, yeh nahi ho paya.',
    cannot_tell:
      'Maaf kijiye, kuch gadbad ho gayi, isliye nateeja batana mumkin nahi hai. Phir se poochhiye.',
    cannot_see: 'Yahan mujhe tasveerein dikhai nahi detin.',
    earlier: 'Aapki pichhli request ke baare mein.',
    or: 'ya',
    done: 'Ho gaya: {steps}.',
    unconfirmed: 'Koshish ki, par confirm nahi hua: {steps}.',
    failed: 'Nahi ho paya: {steps}.',
    not_done: 'Nahi kiya gaya: {steps}.',
    needs_permission: 'Iske liye {permission} ki permission chahiye.',
    needs_plugin: '{plugin} connect karne par yeh ho sakta hai.',
    not_heard: 'Maaf kijiye, sunai nahi diya. Phir se kahiye.',
    model_failed: 'Maaf kijiye, meri taraf se kuch gadbad ho gayi. Phir se koshish kijiye.',
    cannot_speak: 'Maaf kijiye, abhi bolna mumkin nahi hai.',
    still_there: 'Kya aap line par hain?',
    goodbye: 'Dhanyavaad, namaste.',
    idle_goodbye: 'Aapka jawab nahi mila, isliye call yahin khatam karte hain. Namaste.',
    time_up: 'Is call ka samay poora ho gaya hai, isliye mujhe call khatam karni hogi. Namaste.',
    balance_empty:
      'Aapka balance khaali hai, isliye baat shuru nahi ho sakti. Recharge kijiye, phir baat karte hain.',
    balance_exhausted:
      'Aapka balance khatam ho gaya hai, isliye mujhe rukna hoga. Recharge kijiye, phir aage baat karte hain.',
    billing_unreachable:
      'Abhi billing se sampark nahi ho pa raha, isliye mujhe rukna hoga. Thodi der mein koshish kijiye.',
    unavailable: 'Maaf kijiye, main abhi available nahi hoon. Baad mein koshish kijiye.',
    dashboard_thought: 'Roz ke chhote kadam bahut door le jaate hain.',
    suggest_abilities: 'Aap kya kya kar sakte hain?',
    suggest_planning: 'Mera din plan kijiye',
    suggest_fact: 'Kuch dilchasp bataiye',
  },
  words: {
    yes: 'haan, han, haanji, theek hai, thik hai, bilkul',
    consent: 'zaroor, zarur, jarur, kar do, kardo, kar dijiye, connect kar do, kyun nahi, kyon nahi',
    courtesy: 'ji',
    no: 'nahi, nahin, ji nahi, abhi nahi, rehne do',
    stop: 'ruko, ruk, rukiye, bas',
    listening: 'hun, achha, accha, acha, ji, sahi, sahi hai, theek, thik',
  },
} satisfies Locale;
